# The label goes while ebb is down, and the Function then no longer needs an HPA.
version: 1
duration: 20m
files: [../hello.yaml]
steps:
  - {at: 10s, crash: {down: 10s}}
  - {at: 11s, patch: {kind: HorizontalPodAutoscaler, name: hello, merge: {metadata: {labels: {executorType: null}}}}}
  - {at: 12s, patch: {name: hello, merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 2, MaxScale: 2}}}}}}
expect:
  - {event: delete, with: HorizontalPodAutoscaler, times: 1}
  - {event: scaleUp, from: 7m, times: 0}
