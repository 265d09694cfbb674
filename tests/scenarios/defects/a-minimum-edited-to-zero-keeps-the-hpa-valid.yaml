# Fission's executor sends minReplicas 0, and skips the rest of the edit when that is refused.
version: 1
duration: 3m
files: [../hello.yaml]
steps:
  - at: 5s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 2}}}}
  - at: 15s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 0, MaxScale: 3}}}}
expect:
  - {event: update, of: hello, with: HorizontalPodAutoscaler, from: 15s, until: 16s, times: 1}
  - {event: condition, of: hello, with: InvalidSpec, times: 0}
  - {event: scaleDown, of: hello, with: 0, from: 2m 15s, until: 2m 16s}
