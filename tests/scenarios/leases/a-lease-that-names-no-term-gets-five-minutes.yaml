# openYuanrong's manager gives it none, and kills the client at once.
version: 1
duration: 6m
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: job, for: 1s}}
