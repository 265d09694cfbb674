# Its pods are kept for a minute after their last user, and it is deleted ten minutes after they have gone.
version: 1
duration: 20m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 7m}}
expect:
  - {event: create, with: Pat, from: 1s, until: 2s}
  - {event: patPods, from: 4s, until: 5s}
  - {event: patScale, with: 0, from: 8m 4s, until: 8m 5s}
  - {event: delete, with: Pat, from: 18m 5s, until: 18m 6s}
