# openYuanrong's manager goes on counting a pod that was dropped, and an instance with status 8.
version: 1
duration: 11m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 10s, instance: {subnet: s, for: 8m, narrowsAfter: 1m, finalStatus: 8}}
