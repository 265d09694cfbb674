# Otherwise the old lease's kill would hit the new one's instances.
version: 1
duration: 2m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: a, for: 10s, ends: true}}
  - {at: 5s, frontend: {for: 30s}}
  - {at: 15s, event: {type: NewLease, id: a}}
expect:
  - {event: leaseStart, from: 2s, until: 36s 800ms, times: 0}
  - {event: kill, of: a, from: 35s, until: 36s 800ms}
  - {event: leaseStart, of: a, from: 36s 800ms, until: 37s}
