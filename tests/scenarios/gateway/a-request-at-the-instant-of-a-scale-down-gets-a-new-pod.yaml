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
expect:
  - {event: scaleDown, of: web, with: 0, from: 13s, until: 13s 40ms}
  - {event: served, of: web, from: 13s, until: 15s, times: 0}
  - {event: served, of: web, from: 15s, until: 16s, times: 1}
