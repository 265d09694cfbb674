# An unmodified frontend reaches ebb through etcd alone.
version: 1
duration: 9m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: gone, for: 150s}}
  - {at: 2s, job: {id: tidy, for: 100s, ends: true}}
