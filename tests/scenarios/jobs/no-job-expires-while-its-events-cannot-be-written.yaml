# openYuanrong's manager kills everyone when etcd is down for longer than the term.
version: 1
duration: 12m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: a, for: 12m}}
  - {at: 30s, etcd: {fault: outage, for: 8m}}
expect:
  - {event: leaseStart, of: a, times: 1}
  - {event: leaseEnd, times: 0}
  - {event: kill, times: 0}
