# An object that is never deleted names the lease throughout.
version: 1
duration: 3m
ebb: {leases: true, leaseKinds: [Namespace]}
manifests:
  - {kind: Namespace, metadata: {name: kube-system, labels: {ebb/lease: pr}}}
steps:
  - {at: 1s, endLease: pr}
  - {at: 10s, apply: {kind: Namespace, metadata: {name: first, labels: {ebb/lease: pr}}}}
  - {at: 69s, apply: {kind: Namespace, metadata: {name: second, labels: {ebb/lease: pr}}}}
  - {at: 80s, hold: {lease: pr, term: 30s, for: 3m}}
expect:
  - {event: log, with: first deleted, from: 70s, until: 71s}
  - {event: log, with: second deleted, times: 0}
