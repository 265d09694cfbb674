# Two of openYuanrong's managers kill each other's clients.
# The rival knew of no Function, so ebb waits a default term before it acts on that end.
version: 1
duration: 7m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
  - {at: 1s, hold: {lease: job, term: 30s, for: 1m}}
  - {at: 5s, rival: 90s}
  - {at: 15s, pause: 45s}
expect:
  - {event: leaseEnd, until: 1m 27s, times: 0}
  - {event: delete, until: 1m 27s, times: 0}
  - {event: leaseEnd, of: job, from: 1m 27s, until: 1m 28s}
  - {event: delete, of: hello, with: Function, from: 6m 38s}
