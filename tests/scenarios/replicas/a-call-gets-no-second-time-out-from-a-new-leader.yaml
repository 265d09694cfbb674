# The follower that has passed it on takes over, when it has already waited 80 s.
version: 1
duration: 4m
ebb: {replicas: 2, routerAddressTtl: 0s}
world: {images: {app: {fails: unschedulable}}}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 3}}
      idletimeout: 10
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 20s, follower: {call: web}}
  - {at: 1m 40s, restart: 5s}
expect:
  - {event: refusal, of: web, until: 2m 20s, times: 1}
