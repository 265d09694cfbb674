# ebb lowers the count once, and what the HPA then adds is the HPA's.
version: 1
duration: 10m
files: [../hello.yaml]
steps:
  - at: 0s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 1}}}}
  - {at: 5s, load: {function: hello, pods: 3}}
expect:
  - {event: scaleDown, of: hello, with: 1, times: 1}
