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
