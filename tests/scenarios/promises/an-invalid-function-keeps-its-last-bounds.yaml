# It neither wakes for a minimum that is refused, nor sleeps for one.
version: 1
duration: 4m
ebb: {startAsleep: true}
files: [../hello.yaml]
manifests:
  - kind: Function
    metadata: {name: steady}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MinScale: 2}}
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
steps:
  - at: 10s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 9}}}}
  - at: 10s
    patch:
      name: steady
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: -2}}}}
  - {at: 30s, call: hello}
expect:
  - {event: scaleUp, until: 29s, times: 0}
  - {event: scaleUp, of: hello, with: 1, from: 30s, until: 31s}
  - {event: scaleDown, of: hello, with: 0, from: 2m 32s, until: 2m 33s}
  - {event: scaleDown, of: steady, times: 0}
