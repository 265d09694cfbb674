# An unmodified frontend reaches ebb through etcd alone.
version: 1
duration: 9m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: gone, for: 150s}}
  - {at: 2s, job: {id: tidy, for: 100s, ends: true}}
expect:
  - {event: kill, of: tidy, from: 1m 42s, until: 1m 43s}
  - {event: kill, of: gone, until: 7m 1s, times: 0}
  - {event: kill, of: gone, from: 7m 1s, until: 7m 2s}
