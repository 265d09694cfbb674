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
