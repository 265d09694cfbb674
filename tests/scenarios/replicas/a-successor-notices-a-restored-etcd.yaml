# The election's Lease says how far etcd had come.
version: 1
duration: 10m
ebb: {leases: true, replicas: 2}
files: [../hello.yaml]
steps:
  - {at: 5s, hold: {lease: job, term: 10s, for: 1s, ends: true}}
  - {at: 15s, restoreEtcd: {after: 30s}}
  - {at: 20s, hold: {lease: job, term: 10s, for: 2m}}
  - {at: 21s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 44s, crash: {down: 1m}}
expect:
  - {event: log, with: etcd has gone back to an earlier state}
  - {event: delete, times: 0}
