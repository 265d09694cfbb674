# openYuanrong's manager gives each lease a whole new term at every start.
version: 1
duration: 2m
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: job, term: 30s, for: 1s}}
  - {at: 20s, every: 20s, crash: {down: 1s}}
expect:
  - {event: leaseEnd, of: job, from: 31s, until: 1m 20s}
