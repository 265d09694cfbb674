# Something sets the HPA's maximum every two seconds.
version: 1
duration: 1m
files: [../hello.yaml]
steps:
  - at: 5s
    every: 2s
    patch: {kind: HorizontalPodAutoscaler, name: hello, merge: {spec: {maxReplicas: 9}}}
