# Otherwise the old lease's kill would hit the new one's instances.
version: 1
duration: 2m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: a, for: 10s, ends: true}}
  - {at: 5s, frontend: {for: 30s}}
  - {at: 15s, event: {type: NewLease, id: a}}
