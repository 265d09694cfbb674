# openYuanrong's manager looks at 0:00 and 10:00 alone.
version: 1
duration: 24m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 7m, instance: {subnet: s, for: 1s}}
