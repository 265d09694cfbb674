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
