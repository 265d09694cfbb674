# The outage outlasts both the leadership and the router's cache.
version: 1
duration: 4m
ebb: {replicas: 2}
manifests:
  - kind: Function
    metadata: {name: web}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 5s, every: 10s, until: 3m, request: web}
  - {at: 20s, outage: 150s}
expect:
  - {event: address, of: web, from: 30s, until: 2m 50s}
  - {event: served, of: web, times: 18}
  - {event: failed, times: 0}
