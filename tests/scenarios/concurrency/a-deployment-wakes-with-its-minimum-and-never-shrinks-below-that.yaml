version: 1
duration: 6m
ebb: {services: true}
files: [../web.yaml]
steps:
  - patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/idle: 90s, ebb/concurrency: "1", ebb/min-replicas: "3", ebb/max-replicas: "4"}}}}
  - {at: 3m, connect: web}
  - {at: 3m 10s, every: 1ms, until: 3m 10s 4ms, connect: {service: web, lasting: 5s}}
expect:
  - {event: scaleUp, with: 3, until: 20s}
  - {event: scaleUp, with: 3, from: 3m, until: 3m 1s}
  - {event: scaleUp, with: 4, times: 1}
  - {event: scaleDown, with: 3, times: 1}
  - {event: scaleDown, from: 3m, times: 2}
