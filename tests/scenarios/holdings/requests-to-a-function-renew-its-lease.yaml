# The client leaves at once. The last request is at 2m 10s.
version: 1
duration: 4m
ebb: {leases: true, gatewayOnly: true}
files: [../hello.yaml]
steps:
  - {at: 1s, hold: {lease: demo, term: 50s, for: 5s, renewOnUse: true}}
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: demo}, annotations: {ebb/expose: "true"}}}}}
  - {at: 10s, every: 30s, until: 2m 20s, gateway: hello}
expect:
  - {event: leaseEnd, of: demo, from: 3m, until: 3m 1s}
  - {event: delete, of: hello, with: Function}
