# The request waits on the follower, which then leads.
version: 1
duration: 2m
ebb: {replicas: 2, routerAddressTtl: 0s}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 30s, crash: {down: 1m}}
  - {at: 31s, gateway: web}
expect:
  - {event: leader, from: 30s, until: 50s, times: 1}
  - {event: served, of: web, until: 50s}
