# The update's outcome is unknown, so ebb first writes at the same version.
version: 1
duration: 6m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 5m, api: {fault: lateWrite, only: patch pats, for: 5s}}
  - {at: 5m 6s, instance: {subnet: s, for: 30s}}
