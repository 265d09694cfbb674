# openYuanrong's manager writes nothing, so its callers time out until the Pat is deleted.
version: 1
duration: 8m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 7m, instance: {subnet: s, for: 1m}}
expect:
  - {event: patScale, with: 2, from: 7m, until: 7m 1s}
  - {event: patPods, from: 7m, until: 7m 4s}
  - {event: create, with: Pat, times: 1}
