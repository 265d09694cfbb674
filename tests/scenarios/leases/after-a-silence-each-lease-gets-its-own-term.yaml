# A short lease that is renewed first must not cut the others short.
version: 1
duration: 2m
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: slow, clients: 22, term: 30s, for: 11s}}
  - {at: 1s, hold: {lease: quick, term: 1s, for: 2m}}
  - {at: 12s, cutClients: 50s}
expect:
  - {event: leaseEnd, until: 1m 32s, times: 0}
  - {event: leaseEnd, of: quick, times: 0}
  - {event: leaseEnd, from: 1m 32s, until: 1m 33s, times: 22}
