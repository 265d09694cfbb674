# Instances are listed under the prefix, but events and state are written without it.
version: 1
duration: 3m
ebb: {yuanrong: true, azPrefix: az1}
steps:
  - {at: 0s, manager: 30s}
  - {at: 1s, job: {id: a, for: 2m, ends: true}}
