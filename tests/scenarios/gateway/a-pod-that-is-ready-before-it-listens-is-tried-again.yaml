# Most Functions have no readiness probe.
version: 1
duration: 30s
ebb: {routerAddressTtl: 0s, startAsleep: true}
world: {images: {app: {listensAfter: 3s}}}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 1s, gateway: web}
  - {at: 3s 500ms, gateway: web}
expect:
  - {event: served, of: web, from: 6s, until: 7s, times: 2}
  - {event: failed, times: 0}
