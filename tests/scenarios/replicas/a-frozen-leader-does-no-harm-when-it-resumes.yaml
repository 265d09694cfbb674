# Its idle timer has long run out, and a request is open on its successor.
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
  - {at: 5s, pause: 1m}
  - {at: 6s, follower: {gateway: {function: web, lasting: 2m}}}
expect:
  - {event: leader, from: 5s, until: 25s, times: 1}
  - {event: scaleDown, until: 2m 16s, times: 0}
  - {event: served, of: web, times: 1}
