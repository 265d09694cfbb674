# openYuanrong's manager kills on a KeepAlive that is stamped a term ago.
version: 1
duration: 7m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: known, for: 1s}}
  - {at: 30s, event: {type: KeepAlive, id: known, skew: -600}}
  - {at: 40s, event: {type: KeepAlive, id: unknown, skew: -600}}
expect:
  - {event: leaseEnd, until: 5m 29s, times: 0}
  - {event: leaseEnd, of: known, from: 5m 30s, until: 5m 31s}
  - {event: leaseEnd, of: unknown, from: 5m 40s, until: 5m 41s}
