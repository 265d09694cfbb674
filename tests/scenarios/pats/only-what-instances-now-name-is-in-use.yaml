# openYuanrong's manager goes on counting a pod that was dropped, and an instance with status 8.
version: 1
duration: 11m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 10s, instance: {subnet: s, for: 8m, narrowsAfter: 1m, finalStatus: 8}}
expect:
  - {event: patScale, with: 1, from: 5m 10s, until: 5m 11s}
  - {event: patScale, with: 0, from: 9m 10s, until: 9m 11s}
