version: 1
duration: 4m
ebb: {leases: true, leaseStore: kubernetes, replicas: 2}
steps:
  - {at: 5s, hold: {lease: live, term: 10s, for: 4m}}
  - {at: 5s, hold: {lease: dead, term: 10s, for: 20s}}
  - {at: 24s, outage: 1m}
  - {at: 2m, crash: {down: 1s}}
expect:
  - {event: leaseEnd, of: live, times: 0}
  - {event: leaseEnd, of: dead, from: 84s}
