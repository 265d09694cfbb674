# Its last report as a follower was on the way to a frozen leader when it took over.
# With this seed the reply to its claim overtakes the watch, so it leads before it gives that report up.
version: 1
seed: 2
duration: 2m
world: {jitter: true}
ebb: {replicas: 2, routerAddressTtl: 0s}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 20s, pause: 30s}
  - {at: 21s, follower: {gateway: web}}
  - {at: 1m 30s, restart: 5s}
expect:
  - {event: served, of: web, until: 40s}
  - {event: leader, from: 1m 30s, times: 1}
  - {event: scaleUp, from: 40s, times: 0}
