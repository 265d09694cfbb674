version: 1
duration: 3m
ebb: {gatewayOnly: true, startAsleep: true}
files: [../render.yaml]
steps:
  - {at: 10s, every: 1ms, until: 10s 5ms, gateway: {function: render, lasting: 5s}}
  - {at: 40s, crash: {down: 1s}}
expect:
  - {event: scaleUp, with: 3, times: 1}
  - {event: scaleDown, until: 71s, times: 0}
  - {event: scaleDown, with: 1, until: 80s}
