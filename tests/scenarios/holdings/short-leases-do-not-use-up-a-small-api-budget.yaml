version: 1
duration: 1m
ebb: {replicas: 2, leases: true, leaseStore: kubernetes, gatewayOnly: true, startAsleep: true, apiRate: 2, apiBurst: 1}
files: [../hello.yaml]
steps:
  - {at: 3s, patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - {at: 5s, hold: {lease: job, term: 1s, for: 50s}}
  - {at: 30s, gateway: {function: hello}}
expect:
  - {event: scaleUp, of: hello, until: 31s}
