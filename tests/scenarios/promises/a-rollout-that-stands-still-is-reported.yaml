# The old pod goes on serving.
version: 1
duration: 4m
world: {images: {"hello:huge": {fails: unschedulable}}}
files: [../hello.yaml]
steps:
  - at: 0s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 1}}}}
  - at: 10s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:huge", ports: [{containerPort: 8080}]}]}}}
  - {at: 3m, call: hello}
  - at: 3m 10s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:1", ports: [{containerPort: 8080}]}]}}}
expect:
  - {event: condition, of: hello, with: Unschedulable, from: 15s, until: 16s}
  - {event: condition, of: hello, with: Available, from: 3m 10s, until: 3m 11s}
  - {event: address, of: hello, from: 3m, until: 3m 1s}
