version: 1
duration: 3m
ebb: {gatewayOnly: true, startAsleep: true}
files: [../render.yaml]
steps:
  - {at: 10s, every: 1ms, until: 10s 4ms, gateway: {function: render, lasting: 1s}}
  # Each of the two pods gets one of these, and one pod would do for both.
  - {at: 14s, gateway: {function: render, lasting: 80s}}
  - {at: 14s, gateway: {function: render, lasting: 100s}}
expect:
  - {event: scaleUp, with: 2, times: 1}
  - {event: scaleDown, until: 94s, times: 0}
  - {event: scaleDown, with: 1, until: 2m}
  - {event: failed, times: 0}
