# The 10 s between their renewals look like a silence to a lease of 3 s, but only once.
version: 1
duration: 1m
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: slow, clients: 22, term: 30s, for: 1m}}
  # This brings their renewals into step.
  - {at: 12s, cutClients: 11s}
  - {at: 25s, hold: {lease: quick, term: 3s, for: 2s}}
expect:
  - {event: leaseEnd, of: quick, until: 37s}
  - {event: leaseEnd, times: 1}
