# Fission's executor panics on a podspec with no grace period, which hello lacks too.
version: 1
duration: 20s
files: [../hello.yaml]
manifests:
  - kind: Function
    metadata: {name: garbled}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      idletimeout: soon
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
  - kind: Function
    metadata: {name: empty}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: []}
steps:
  - {at: 5s, call: hello}
  - {at: 6s, call: garbled}
  - {at: 7s, call: empty}
expect:
  - {event: address, of: hello, from: 5s, until: 6s}
  - {event: refusal, of: garbled, with: Undecodable}
  - {event: refusal, of: empty, with: InvalidSpec}
