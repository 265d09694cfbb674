# Each is refused at once, so no report finds it open.
version: 1
duration: 3m
ebb: {replicas: 2, routerAddressTtl: 0s}
world: {images: {app: {fails: imagePull}}}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 1m 50s, every: 8s, until: 2m 35s, follower: {gateway: web}}
expect:
  - {event: failed, of: web, with: ImagePullFailed, times: 6}
  - {event: scaleDown, until: 2m 40s, times: 0}
  - {event: scaleDown, of: web, from: 2m 40s, until: 2m 42s}
