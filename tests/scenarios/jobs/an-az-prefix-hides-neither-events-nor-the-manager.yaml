# Instances are listed under the prefix, but events and state are written without it.
version: 1
duration: 3m
ebb: {yuanrong: true, azPrefix: az1}
steps:
  - {at: 0s, manager: 30s}
  - {at: 1s, job: {id: a, for: 2m, ends: true}}
expect:
  - {event: leaseStart, until: 29s, times: 0}
  - {event: leaseStart, of: a, from: 30s, until: 31s}
  - {event: kill, of: a, from: 2m 1s, until: 2m 2s}
