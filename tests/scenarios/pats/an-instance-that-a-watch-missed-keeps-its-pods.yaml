# It is listed while the watch is silent, and its change is compacted.
version: 1
duration: 8m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 4m, listedAfter: 4m}}
  - {at: 4m, etcd: {fault: silentWatch, for: 70s}}
  - {at: 4m 10s, compact: 1s}
expect:
  - {event: patScale, with: 1, from: 5m 10s, until: 5m 20s}
  - {event: patScale, with: 0, times: 0}
