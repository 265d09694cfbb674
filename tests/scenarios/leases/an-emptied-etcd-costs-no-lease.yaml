version: 1
duration: 2m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 1s, hold: {lease: job, term: 10s, for: 1m}}
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 20s, restoreEtcd: {after: 0s, empty: true}}
expect:
  - {event: log, with: etcd has been emptied, until: 22s}
  - {event: leaseRefusal, with: NotFound, times: 0}
  - {event: delete, until: 1m 5s, times: 0}
  - {event: delete, of: hello, with: Function, from: 1m 5s}
