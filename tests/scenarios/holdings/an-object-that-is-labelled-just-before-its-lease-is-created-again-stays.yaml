version: 1
duration: 4m
ebb: {leases: true, leaseKinds: [Namespace]}
steps:
  - {at: 1s, endLease: pr-43}
  - {at: 1s, endLease: pr-44}
  - {at: 10s, apply: {kind: Namespace, metadata: {name: pr-43, labels: {ebb/lease: pr-43}}}}
  - {at: 10s, apply: {kind: Namespace, metadata: {name: pr-44, labels: {ebb/lease: pr-44}}}}
  - {at: 12s, hold: {lease: pr-43, term: 30s, for: 4m}}
expect:
  - {event: log, with: pr-43 deleted, times: 0}
  - {event: log, with: pr-44 deleted, from: 70s, until: 71s}
