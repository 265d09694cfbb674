# The image cannot be pulled.
version: 1
duration: 30s
ebb: {routerAddressTtl: 0s, startAsleep: true}
world: {images: {app: {fails: imagePull}}}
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
  - {event: failed, of: web, with: ImagePullFailed, until: 4s}
