# The leader that follows the restart has never seen it.
version: 1
duration: 3m
ebb: {replicas: 2, routerAddressTtl: 0s}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 20s, restart: 5s}
  - {at: 21s, gateway: {function: web, lasting: 2m}}
  - {at: 40s, restart: 1s}
