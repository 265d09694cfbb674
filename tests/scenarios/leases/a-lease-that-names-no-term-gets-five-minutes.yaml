# openYuanrong's manager gives it none, and kills the client at once.
version: 1
duration: 6m
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: job, for: 1s}}
expect:
  - {event: leaseEnd, of: job, from: 5m 1s, until: 5m 2s}
