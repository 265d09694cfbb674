# The watch shows the first pod only once the second wake has begun, and not yet that it is going.
version: 1
duration: 4m
ebb: {routerAddressTtl: 0s, startAsleep: true}
world: {podStart: 20s}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 0
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 5s, stallWatch: {kind: Pod, for: 140s}}
  - {at: 10s, gateway: web}
  - {at: 60s, stallWatch: {kind: Pod, for: 90s}}
  - {at: 140s, gateway: web}
expect:
  - {event: served, of: web, from: 2m 20s, until: 2m 40s, times: 0}
  - {event: served, of: web, from: 2m 40s, until: 2m 41s, times: 1}
