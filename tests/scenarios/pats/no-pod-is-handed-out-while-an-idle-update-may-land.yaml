# The update's outcome is unknown, so ebb first writes at the same version.
version: 1
duration: 6m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 5m, api: {fault: lateWrite, only: patch pats, for: 5s}}
  - {at: 5m 6s, instance: {subnet: s, for: 30s}}
expect:
  - {event: patPods, from: 5m, until: 5m 19s, times: 0}
  - {event: patPods, with: 2, from: 5m 19s, until: 5m 20s}
  - {event: patScale, times: 0}
