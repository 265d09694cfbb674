# The client outlived its first lease, and its DelLease overwrote the KeepAlive that said so.
version: 1
duration: 7m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: a, for: 1s}}
  - {at: 6m, event: {type: DelLease, id: a}}
expect:
  - {event: kill, of: a, from: 5m 1s, until: 5m 2s}
  - {event: kill, of: a, from: 6m, until: 6m 1s}
