# The old pod still looks ready, and is about to go.
version: 1
duration: 30s
ebb: {routerAddressTtl: 0s, startAsleep: true}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 1s, gateway: web}
  - {at: 13s 45ms, gateway: web}
