# openYuanrong's manager acknowledges it while etcd is down, and a restart then loses it.
version: 1
duration: 1m 30s
ebb: {leases: true}
steps:
  - {at: 2s, etcd: {fault: outage, for: 15s}}
  - {at: 3s, hold: {lease: job, term: 30s, for: 30s}}
  - {at: 10s, crash: {down: 1s}}
expect:
  - {event: leaseRefusal, of: job, with: Unavailable, until: 17s}
  - {event: leaseStart, of: job, from: 17s, until: 21s, times: 1}
  - {event: leaseRefusal, of: job, with: NotFound, times: 0}
