# The leader hears from the follower that clients are being turned away, and lets no lease expire.
version: 1
duration: 3m
ebb: {leases: true, replicas: 2}
steps:
  - {at: 10s, hold: {lease: gone, term: 10s, for: 5s}}
  - {at: 10s, hold: {lease: busy, term: 1s, for: 2m, clients: 3}}
  - {at: 12s, follower: {overload: 40s}}
expect:
  - {event: leaseEnd, until: 52s, times: 0}
  - {event: leaseEnd, of: gone, from: 52s, until: 1m 5s}
