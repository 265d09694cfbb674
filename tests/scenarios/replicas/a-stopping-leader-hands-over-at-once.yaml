# No lease is lost.
version: 1
duration: 1m
ebb: {replicas: 2, routerAddressTtl: 0s, leases: true}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 1s, hold: {lease: a, term: 3s, for: 40s}}
  - {at: 30s, restart: 5s}
expect:
  - {event: leader, from: 30s, until: 31s, times: 1}
  - {event: leaseEnd, until: 41s, times: 0}
