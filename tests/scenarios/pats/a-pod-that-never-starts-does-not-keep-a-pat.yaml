# openYuanrong's manager waits for both pods for ever.
version: 1
duration: 22m
ebb: {pats: true}
steps:
  - {at: 0s, stallOperator: {for: 22m, but: 1}}
  - {at: 1s, instance: {subnet: s, for: 1m}}
expect:
  - {event: patScale, with: 0, from: 10m 1s, until: 10m 2s}
  - {event: delete, with: Pat, from: 20m 3s, until: 20m 4s}
