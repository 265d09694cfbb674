# ebb turns the client away for three terms.
version: 1
duration: 2m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 1s, hold: {lease: job, term: 10s, for: 1m}}
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 10s, overload: 30s}
expect:
  - {event: leaseEnd, until: 1m 5s, times: 0}
  - {event: delete, of: hello, with: Function, from: 1m 5s, until: 1m 12s}
