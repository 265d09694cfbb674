# It waits for ebb to be ready, as it would behind a readiness probe.
version: 1
duration: 10s
ebb: {routerAddressTtl: 0s}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {gateway: web}
expect:
  - {event: served, of: web, until: 3s}
