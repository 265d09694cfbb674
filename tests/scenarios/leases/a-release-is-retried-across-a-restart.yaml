# openYuanrong's manager tries once.
version: 1
duration: 1m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 1s, hold: {lease: job, term: 30s, for: 5s, ends: true}}
  - {at: 10s, api: {fault: lostRequest, only: delete functions, for: 10s}}
  - {at: 15s, crash: {down: 10s}}
expect:
  - {event: leaseEnd, of: job, until: 15s}
  - {event: delete, of: hello, with: Function, from: 25s, until: 29s}
