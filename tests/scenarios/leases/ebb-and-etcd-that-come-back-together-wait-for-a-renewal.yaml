# No process has seen etcd go back. The Function is newer than the end on record, and a client renews.
version: 1
duration: 10m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 5s, hold: {lease: job, term: 10s, for: 1s, ends: true}}
  - {at: 15s, restoreEtcd: {after: 30s}}
  - {at: 20s, hold: {lease: job, term: 10s, for: 2m}}
  - {at: 21s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 44s, crash: {down: 2s}}
expect:
  - {event: log, with: etcd may have been restored from a backup}
  - {event: delete, times: 0}
