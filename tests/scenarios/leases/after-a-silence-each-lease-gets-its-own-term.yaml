# A short lease that is renewed first must not cut the others short.
version: 1
duration: 2m
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: slow, clients: 22, term: 30s, for: 11s}}
  - {at: 1s, hold: {lease: quick, term: 1s, for: 2m}}
  - {at: 12s, cutClients: 50s}
