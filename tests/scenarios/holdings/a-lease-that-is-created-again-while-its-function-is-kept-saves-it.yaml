version: 1
duration: 3m
ebb: {leases: true, gatewayOnly: true, routerAddressTtl: 0s}
files: [../hello.yaml]
steps:
  - {at: 1s, hold: {lease: job, term: 10s, for: 5s, ends: true, keep: 1m}}
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 30s, crash: {down: 1s}}
  - {at: 50s, hold: {lease: job, term: 10s, for: 3m}}
expect:
  - {event: scaleDown, of: hello, until: 10s}
  - {event: delete, of: hello, times: 0}
