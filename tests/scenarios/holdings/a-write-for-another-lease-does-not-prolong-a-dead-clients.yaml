# The last renewal is at 45 s, and is stored only with the other lease.
version: 1
duration: 7m
ebb: {leases: true, leaseStore: kubernetes}
steps:
  - {at: 5s, hold: {lease: dead, term: 2m, for: 50s}}
  - {at: 2m 30s, endLease: other}
  - {at: 2m 35s, crash: {down: 1s}}
expect:
  - {event: leaseEnd, of: dead, from: 4m 45s, until: 4m 52s}
