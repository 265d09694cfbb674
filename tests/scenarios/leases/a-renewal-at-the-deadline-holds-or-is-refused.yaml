# openYuanrong's manager can acknowledge a renewal and then kill the client all the same.
version: 1
duration: 30s
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: early, term: 10s, for: 1s}}
  - {at: 2s, hold: {lease: late, term: 10s, for: 1s}}
  - {at: 11s 3ms, hold: {lease: early, term: 10s, for: 1s}}
  - {at: 12s 5ms, hold: {lease: late, term: 10s, for: 1s}}
