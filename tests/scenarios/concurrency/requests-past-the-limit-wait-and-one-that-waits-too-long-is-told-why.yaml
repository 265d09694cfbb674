version: 1
duration: 5m
ebb: {gatewayOnly: true, startAsleep: true}
files: [../render.yaml]
steps:
  - {at: 0s, patch: {name: render, merge: {metadata: {annotations: {ebb/concurrency-limit: "1", ebb/max-replicas: "1"}}}}}
  - {at: 10s, every: 1s, until: 13s, gateway: {function: render, lasting: 70s}}
expect:
  - {event: served, times: 2}
  - {event: served, until: 150s, times: 1}
  - {event: failed, with: Overloaded, times: 1}
