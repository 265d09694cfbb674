version: 1
duration: 4m
ebb: {gatewayOnly: true, startAsleep: true, replicas: 2}
files: [../render.yaml]
steps:
  - {at: 30s, every: 1ms, until: 30s 4ms, gateway: {function: render, lasting: 10s}}
  - {at: 30s, every: 1ms, until: 30s 4ms, follower: {gateway: {function: render, lasting: 10s}}}
expect:
  - {event: scaleUp, times: 1}
  - {event: scaleUp, with: 4, until: 30s 200ms}
  - {event: scaleDown, until: 72s, times: 0}
  - {event: scaleDown, times: 4}
  - {event: failed, times: 0}
  - {event: create, with: HorizontalPodAutoscaler, times: 0}
