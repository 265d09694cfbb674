# No watch shows the HPA's deletion. While ebb waited for that, the Function's condition stood still.
version: 1
duration: 3m
files: [../hello.yaml]
steps:
  - {at: 10s, api: {fault: conflict, for: 20s, only: patch}}
  - {at: 11s, patch: {kind: HorizontalPodAutoscaler, name: hello, merge: {metadata: {labels: {executorType: null}}}}}
  - {at: 20s, patch: {name: hello, merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 2, MaxScale: 2}}}}}}
expect:
  - {event: delete, with: HorizontalPodAutoscaler, times: 1}
