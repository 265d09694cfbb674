# The follower holds it while the leader wakes the function.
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
  - {at: 21s, follower: {gateway: {function: web, lasting: 2m}}}
expect:
  - {event: scaleDown, from: 21s, until: 2m 33s, times: 0}
  - {event: served, of: web, times: 1}
  - {event: scaleDown, of: web, with: 0, from: 2m 33s, until: 2m 35s}
