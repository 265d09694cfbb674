# The last renewal is at 21 s.
version: 1
duration: 1m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 1s, hold: {lease: job, term: 30s, for: 25s}}
expect:
  - {event: leaseEnd, of: job, from: 51s, until: 52s}
  - {event: delete, of: hello, with: Function, from: 51s, until: 52s}
