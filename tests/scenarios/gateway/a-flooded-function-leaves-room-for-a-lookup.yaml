# The watch has not shown the second function, so its caller waits for a direct read.
version: 1
duration: 30s
ebb: {requestsMax: 200}
world: {images: {slow: {start: 100s}}}
manifests:
  - kind: Function
    metadata: {name: slow}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: slow, ports: [{containerPort: 80}]}]}
steps:
  - {at: 5s, every: 1ms, until: 5s 250ms, call: slow}
  - {at: 9s, stallWatch: {kind: Function, for: 10s}}
  - at: 10s
    apply:
      kind: Function
      metadata: {name: new}
      spec:
        InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
        podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
  - {at: 11s, call: new}
expect:
  - {event: refusal, of: slow, with: Overloaded}
  - {event: address, of: new, times: 1}
