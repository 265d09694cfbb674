# openYuanrong's manager leaves one minute after an event that is stamped four minutes ago.
version: 1
duration: 12m
ebb: {yuanrong: true}
steps:
  - {at: 1s, hold: {lease: a, term: 10m, for: 1s}}
  - {at: 10s, event: {type: KeepAlive, id: a, skew: -240}}
expect:
  - {event: leaseEnd, of: a, from: 10m 1s, until: 10m 11s}
