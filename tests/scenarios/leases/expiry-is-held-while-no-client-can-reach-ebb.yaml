# They all come back, and keep their leases until they leave.
version: 1
duration: 3m
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: job, clients: 20, term: 30s, for: 1h}}
  - {at: 20s, cutClients: 2m}
expect:
  - {event: log, with: expiry is held}
  - {event: leaseStart, times: 20}
  - {event: leaseEnd, times: 0}
