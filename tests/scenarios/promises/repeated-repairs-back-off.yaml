# Something sets the HPA's maximum every two seconds.
version: 1
duration: 1m
files: [../hello.yaml]
steps:
  - at: 5s
    every: 2s
    patch: {kind: HorizontalPodAutoscaler, name: hello, merge: {spec: {maxReplicas: 9}}}
expect:
  - {event: update, of: hello, with: HorizontalPodAutoscaler, until: 10s, times: 3}
  - {event: log, of: hello, with: something keeps changing}
  - {event: update, of: hello, with: HorizontalPodAutoscaler, from: 15s, times: 2}
