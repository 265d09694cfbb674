# Fission's executor ignores both.
version: 1
duration: 30s
files: [../hello.yaml]
steps:
  - at: 5s
    patch:
      name: hello
      merge: {spec: {resources: {limits: {cpu: 500m}}}}
  - at: 15s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {TargetCPUPercent: 50}}}}
expect:
  - {event: rollout, of: hello, from: 5s, until: 6s}
  - {event: update, of: hello, with: HorizontalPodAutoscaler, from: 15s, until: 16s}
