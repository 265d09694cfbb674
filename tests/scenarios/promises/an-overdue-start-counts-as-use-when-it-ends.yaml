# The pods become ready after their time-out, and the function then gets a whole idle time.
version: 1
duration: 6m
world: {podStart: 150s}
files: [../hello.yaml]
steps:
  - at: 0s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 1}}}}
  - at: 140s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 0}}}}
expect:
  - {event: scaleDown, until: 4m 30s, times: 0}
  - {event: scaleDown, of: hello, with: 0, from: 4m 30s, until: 4m 31s}
