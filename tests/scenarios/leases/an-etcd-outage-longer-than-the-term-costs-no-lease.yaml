# openYuanrong's manager goes on expiring while renewals cannot arrive.
version: 1
duration: 3m
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: job, term: 30s, for: 2m 10s}}
  - {at: 15s, etcd: {fault: outage, for: 90s}}
expect:
  - {event: leaseEnd, until: 2m 30s, times: 0}
  - {event: leaseEnd, of: job, from: 2m 30s}
