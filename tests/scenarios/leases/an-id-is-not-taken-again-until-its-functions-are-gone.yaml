# In openYuanrong's manager the pending release kills what the new lease holds.
version: 1
duration: 1m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 1s, hold: {lease: job, term: 30s, for: 5s, ends: true}}
  - {at: 10s, api: {fault: lostRequest, only: delete functions, for: 10s}}
  - {at: 12s, hold: {lease: job, term: 30s, for: 1m}}
expect:
  - {event: leaseRefusal, of: job, with: Conflict, from: 12s, until: 13s}
  - {event: leaseStart, of: job, from: 2s, until: 26s, times: 0}
  - {event: delete, of: hello, with: Function, from: 26s, until: 26s 100ms}
  - {event: leaseStart, of: job, from: 26s 100ms, until: 27s}
