# openYuanrong's manager tries once, after it has forgotten the lease.
version: 1
duration: 2m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: a, for: 10s, ends: true}}
  - {at: 5s, frontend: {for: 1m}}
  - {at: 20s, crash: {down: 1s}}
expect:
  - {event: kill, until: 1m 5s, times: 0}
  - {event: kill, of: a, from: 1m 5s, times: 1}
