# openYuanrong's manager kills whichever job the value names.
version: 1
duration: 1m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: victim, for: 1m}}
  - {at: 5s, event: {type: DelLease, id: victim, key: other}}
  - {at: 6s, event: {type: DelLease, id: ""}}
  - {at: 7s, event: {type: Unknown, id: other}}
expect:
  - {event: log, with: is removed, times: 3}
  - {event: leaseEnd, times: 0}
  - {event: kill, times: 0}
