# The token is checked first.
version: 1
duration: 30s
ebb: {routerAddressTtl: 0s, startAsleep: true}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true", ebb/token-sha256: right}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 1s, gateway: web}
  - {at: 2s, gateway: {function: web, token: wrong}}
  - {at: 10s, gateway: {function: web, token: right}}
expect:
  - {event: failed, of: web, with: Unauthorized, times: 2}
  - {event: scaleUp, until: 9s, times: 0}
  - {event: served, of: web, from: 10s}
