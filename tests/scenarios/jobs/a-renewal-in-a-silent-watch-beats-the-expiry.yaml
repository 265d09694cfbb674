# The event is in etcd before the deadline, and ebb finds it there before it decides.
version: 1
duration: 11m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: a, for: 1s}}
  - {at: 4m 59s, etcd: {fault: silentWatch, for: 10s}}
  - {at: 5m, event: {type: KeepAlive, id: a}}
expect:
  - {event: leaseEnd, until: 10m, times: 0}
  - {event: leaseEnd, of: a, from: 10m, until: 10m 10s}
