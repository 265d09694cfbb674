# The first event's deletion lands late, after the second is written, and ebb dies before it sees that.
version: 1
duration: 1m
ebb: {yuanrong: true}
steps:
  - {at: 9s 300ms, etcd: {fault: lateWrite, for: 100ms}}
  - {at: 9s 310ms, event: {type: NewLease, id: a}}
  - {at: 9s 500ms, crash: {down: 15s}}
  - {at: 10s, event: {type: DelLease, id: a}}
expect:
  - {event: leaseStart, of: a, until: 12s}
  - {event: leaseEnd, of: a, from: 24s, until: 28s}
  - {event: kill, of: a}
