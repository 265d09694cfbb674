# Nor is it woken.
version: 1
duration: 10s
ebb: {routerAddressTtl: 0s, startAsleep: true}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "false"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 1s, gateway: web}
expect:
  - {event: failed, of: web, with: NotFound}
  - {event: scaleUp, times: 0}
