# The request is held for the whole of the start time-out.
version: 1
duration: 3m
ebb: {routerAddressTtl: 0s, startAsleep: true}
world: {images: {app: {listensAfter: 1h}}}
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
  - {event: failed, of: web, with: NotListening, from: 2m 1s, until: 2m 2s}
