# The HPA would take the pods back.
version: 1
duration: 1m
files: [../hello.yaml]
steps:
  - {at: 5s, api: {fault: throttle, only: horizontalpodautoscalers, for: 3s}}
  - at: 5s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 7, MaxScale: 9}}}}
expect:
  - {event: scaleUp, until: 9s, times: 0}
  - {event: update, of: hello, with: HorizontalPodAutoscaler, from: 9s, until: 10s}
  - {event: scaleUp, of: hello, with: 7, from: 9s, until: 10s}
