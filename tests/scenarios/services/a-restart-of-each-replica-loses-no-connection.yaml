# A replica that is stopping goes on serving until kube-proxy has stopped sending it clients.
version: 1
duration: 2m
ebb: {services: true, replicas: 2}
world: {proxyLag: 3s}
files: [../web.yaml]
steps:
  - {at: 20s, every: 700ms, until: 100s, connect: web}
  - {at: 30s, follower: {restart: 10s}}
  - {at: 60s, restart: 10s}
expect:
  - {event: failed, times: 0}
  - {event: served, of: web, from: 60s}
  - {event: leader, times: 2}
