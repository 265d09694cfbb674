# openYuanrong's manager can acknowledge a renewal and then kill the client all the same.
version: 1
duration: 30s
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: early, term: 10s, for: 1s}}
  - {at: 2s, hold: {lease: late, term: 10s, for: 1s}}
  - {at: 11s 3ms, hold: {lease: early, term: 10s, for: 1s}}
  - {at: 12s 5ms, hold: {lease: late, term: 10s, for: 1s}}
expect:
  - {event: leaseEnd, of: early, until: 21s, times: 0}
  - {event: leaseRefusal, of: early, times: 0}
  - {event: leaseRefusal, of: late, with: Conflict, from: 12s, until: 13s}
  - {event: leaseEnd, of: late, from: 12s, until: 13s}
