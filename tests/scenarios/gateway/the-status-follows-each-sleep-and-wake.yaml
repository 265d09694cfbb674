version: 1
duration: 50s
ebb: {showsPhases: true, routerAddressTtl: 0s}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 20s, gateway: web}
  - {at: 40s, restart: 1s}
expect:
  - {event: update, of: web, with: Function, from: 20s, times: 3}
  - {event: condition, times: 1}
