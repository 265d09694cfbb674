# openYuanrong's manager waits for both pods for ever.
version: 1
duration: 22m
ebb: {pats: true}
steps:
  - {at: 0s, stallOperator: {for: 22m, but: 1}}
  - {at: 1s, instance: {subnet: s, for: 1m}}
