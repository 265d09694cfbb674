# The idle time starts when the last one ends.
version: 1
duration: 2m
ebb: {routerAddressTtl: 0s, startAsleep: true}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 1s, gateway: {function: web, lasting: 1m}}
  - {at: 30s, gateway: web}
expect:
  - {event: scaleDown, until: 1m 13s, times: 0}
  - {event: scaleDown, of: web, with: 0, from: 1m 13s, until: 1m 14s}
  - {event: served, of: web, times: 2}
