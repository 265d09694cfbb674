version: 1
duration: 3m
ebb: {gatewayOnly: true, startAsleep: true, replicas: 2}
files: [../render.yaml]
steps:
  - {at: 0s, patch: {name: render, merge: {metadata: {annotations: {ebb/concurrency-limit: "1", ebb/max-replicas: "1"}}}}}
  - {at: 2m, follower: {gateway: {function: render, lasting: 10s}}}
  - {at: 2m 1s, gateway: {function: render, lasting: 1s}}
expect:
  - {event: served, until: 2m 12s, times: 0}
  - {event: served, times: 2}
