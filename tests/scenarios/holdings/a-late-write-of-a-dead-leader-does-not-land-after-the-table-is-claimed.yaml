# With this seed the write is held up for longer than the takeover lasts.
version: 1
seed: 1
duration: 1m
ebb: {leases: true, leaseStore: kubernetes}
steps:
  - {at: 5s, hold: {lease: steady, term: 2m, for: 1m}}
  - {at: 10s, api: {fault: lateWrite, for: 100ms, only: patch configmaps}}
  - {at: 10s, endLease: other}
  - {at: 10s 50ms, crash: {down: 100ms}}
  - {at: 10s 50ms, cutClients: 1m}
expect:
  - {event: leaseEnd, of: other, times: 0}
