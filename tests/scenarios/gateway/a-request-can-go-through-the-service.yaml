# A mesh needs that.
version: 1
duration: 30s
ebb: {routerAddressTtl: 0s, startAsleep: true, gatewayViaService: true}
world: {images: {app: {listensAfter: 1s}}}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 1s, gateway: web}
expect:
  - {event: served, of: web, from: 4s, until: 5s}
  - {event: failed, times: 0}
