# The rival takes the client, who finds the first ebb overloaded. Both then vanish.
version: 1
duration: 2m
ebb: {leases: true, leaseStore: kubernetes}
steps:
  - {at: 5s, rival: 20s}
  - {at: 10s, overload: 5s}
  - {at: 11s, hold: {lease: job, term: 30s, for: 2s}}
expect:
  - {event: leaseEnd, of: job, from: 41s}
