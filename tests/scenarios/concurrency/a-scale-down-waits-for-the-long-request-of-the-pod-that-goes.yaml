version: 1
duration: 3m
ebb: {gatewayOnly: true, startAsleep: true}
files: [../render.yaml]
steps:
  # Each of the two pods gets one long request and one short one.
  - {at: 10s, every: 1ms, until: 10s 2ms, gateway: {function: render, lasting: 5s}}
  - {at: 14s, gateway: {function: render, lasting: 80s}}
  - {at: 14s, gateway: {function: render, lasting: 100s}}
  - {at: 0s, patch: {name: render, merge: {metadata: {annotations: {ebb/max-replicas: "2"}}}}}
expect:
  - {event: scaleUp, with: 2, times: 1}
  - {event: scaleDown, until: 94s, times: 0}
  - {event: scaleDown, with: 1, until: 2m}
  - {event: failed, times: 0}
