# openYuanrong's manager looks at 0:00 and 10:00 alone.
version: 1
duration: 24m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 7m, instance: {subnet: s, for: 1s}}
expect:
  - {event: delete, with: Pat, until: 22m 5s, times: 0}
  - {event: delete, with: Pat, from: 22m 5s, until: 22m 6s}
