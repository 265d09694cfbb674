# The requests that were admitted time out at 2:05, and the last one that was refused came five seconds earlier.
version: 1
duration: 3m
ebb: {requestsMax: 200, startAsleep: true, routerAddressTtl: 0s}
world: {images: {slow: {start: 150s}}}
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      idletimeout: 20
      podspec: {containers: [{image: slow, ports: [{containerPort: 80}]}]}
steps:
  - {at: 5s, every: 1ms, until: 5s 150ms, gateway: web}
  - {at: 2m, gateway: web}
expect:
  - {event: failed, with: Overloaded, from: 2m, times: 1}
  - {event: scaleDown, until: 2m 19s, times: 0}
  - {event: scaleDown, times: 1}
