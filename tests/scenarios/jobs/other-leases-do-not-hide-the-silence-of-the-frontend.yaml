# They reach ebb by another route.
version: 1
duration: 10m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: job, clients: 22, for: 61s}}
  - {at: 1s, hold: {lease: own, term: 30s, for: 10m}}
expect:
  - {event: log, with: expiry is held}
  - {event: leaseEnd, times: 0}
