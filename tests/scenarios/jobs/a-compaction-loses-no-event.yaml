# openYuanrong's manager resumes its watch after the gap, and never sees what was in it.
version: 1
duration: 1m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: a, for: 10s, ends: true}}
  - {at: 10s, etcd: {fault: silentWatch, for: 5s}}
  - {at: 12s, compact: 1s}
expect:
  - {event: leaseEnd, of: a, from: 15s, until: 16s}
  - {event: kill, of: a, from: 15s, until: 16s}
