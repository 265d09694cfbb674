# With openYuanrong's manager the first lasts a day, and the second is killed at each renewal.
version: 1
duration: 9m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: ahead, for: 90s, skew: 86400}}
  - {at: 2s, job: {id: behind, for: 150s, skew: -300}}
expect:
  - {event: leaseEnd, until: 6m, times: 0}
  - {event: leaseEnd, of: ahead, from: 6m 1s, until: 6m 2s}
  - {event: leaseEnd, of: behind, from: 7m 2s, until: 7m 3s}
