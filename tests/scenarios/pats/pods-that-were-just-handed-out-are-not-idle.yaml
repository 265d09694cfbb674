# Their instance is not yet in etcd, and a restart forgets that they were handed out.
version: 1
duration: 11m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 5m, listedAfter: 4m}}
  - {at: 1m, crash: {down: 1s}}
expect:
  - {event: patScale, until: 6m 4s, times: 0}
  - {event: patScale, with: 0, until: 10m 4s, times: 0}
  - {event: patScale, with: 0, from: 10m 4s, until: 10m 5s}
