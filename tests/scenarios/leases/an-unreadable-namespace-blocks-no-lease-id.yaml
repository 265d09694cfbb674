version: 1
duration: 2m
ebb: {leases: true, namespaces: [default, team]}
manifests:
  - {kind: Secret, metadata: {name: db, namespace: team}}
steps:
  - {api: {fault: forbidden, for: 2m, namespace: team}}
  - {at: 20s, hold: {lease: job, term: 10s, for: 1s, ends: true}}
  - {at: 1m, hold: {lease: job, term: 10s, for: 10s}}
expect:
  - {event: leaseStart, of: job, times: 2}
  - {event: leaseRefusal, with: Conflict, times: 0}
