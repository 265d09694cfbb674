version: 1
duration: 1m
ebb: {leases: true, leaseKinds: [Secret]}
manifests:
  - {kind: Secret, metadata: {name: held, labels: {ebb/lease: job}}}
steps:
  - {at: 1s, hold: {lease: job, term: 10s, for: 1s}}
  - {at: 10s 500ms, breakWatch: {kind: Secret}}
expect:
  - {event: leaseEnd, of: job, until: 11s 100ms}
  - {event: log, with: Secret default/held deleted, from: 11s 500ms, until: 12s}
