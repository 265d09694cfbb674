# The SDK never sends NewLease again, so nothing else would release what it starts next.
version: 1
duration: 6m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: a, for: 10s, ends: true}}
  - {at: 20s, event: {type: KeepAlive, id: a}}
expect:
  - {event: leaseStart, of: a, from: 20s, until: 21s}
  - {event: kill, of: a, from: 5m 20s, until: 5m 21s}
