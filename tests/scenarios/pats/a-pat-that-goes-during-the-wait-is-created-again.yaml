# openYuanrong's manager creates it only before it begins to poll.
version: 1
duration: 1m
ebb: {pats: true}
steps:
  - {at: 0s, stallOperator: {for: 10s}}
  - {at: 1s, instance: {subnet: s, for: 10s}}
  - {at: 5s, delete: {kind: Pat, name: pat-s-e3b0c442, lingers: 5s}}
expect:
  - {event: create, with: Pat, times: 2}
  - {event: patPods, from: 10s, until: 13s}
  - {event: patRefusal, times: 0}
