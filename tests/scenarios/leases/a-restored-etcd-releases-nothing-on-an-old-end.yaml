# The backup has the end of the lease, which has been created again since.
version: 1
duration: 3m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 5s, hold: {lease: job, term: 10s, for: 1s, ends: true}}
  - {at: 15s, restoreEtcd: {after: 30s}}
  - {at: 20s, hold: {lease: job, term: 10s, for: 2m}}
  - {at: 21s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
expect:
  - {event: log, with: etcd has gone back to an earlier state, from: 45s, until: 47s}
  - {event: leaseRefusal, with: NotFound, times: 0}
  - {event: delete, until: 2m 25s, times: 0}
  - {event: delete, of: hello, with: Function, from: 2m 25s}
