# A call that timed out also arrives as an event, by when the id has been taken again.
version: 1
duration: 1m
ebb: {yuanrong: true}
steps:
  - {at: 1s, hold: {lease: a, for: 1s}}
  - {at: 5s, etcd: {fault: silentWatch, for: 10s}}
  - {at: 6s, endLease: a}
  - {at: 7s, event: {type: DelLease, id: a}}
  - {at: 9s, hold: {lease: a, for: 1s}}
expect:
  - {event: leaseStart, of: a, from: 9s, until: 10s}
  - {event: leaseEnd, from: 9s, times: 0}
  - {event: kill, from: 9s, times: 0}
