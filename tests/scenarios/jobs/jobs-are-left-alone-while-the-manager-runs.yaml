# The frontend then writes no events, so every live client would seem dead. Other leases still expire.
version: 1
duration: 20m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: alive, for: 20m}}
  - {at: 2s, job: {id: dead, for: 30s}}
  - {at: 3s, hold: {lease: other, term: 2m, for: 1s}}
  - {at: 1m, manager: 12m}
expect:
  - {event: leaseEnd, of: other, from: 2m 3s, until: 2m 4s}
  - {event: leaseEnd, of: alive, times: 0}
  - {event: leaseEnd, of: dead, from: 18m, until: 18m 1s}
