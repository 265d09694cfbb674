# The scheduler waits 30 s, and openYuanrong's manager 60 s.
version: 1
duration: 2m
ebb: {pats: true}
steps:
  - {at: 0s, stallOperator: {for: 1m}}
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 1m, api: {fault: forbidden, only: create pats, for: 10s}}
  - {at: 61s, instance: {subnet: t, for: 1s}}
expect:
  - {event: patRefusal, with: none of its pods is Active, until: 30s 900ms}
  - {event: patRefusal, with: forbidden, from: 1m 1s, until: 1m 2s}
