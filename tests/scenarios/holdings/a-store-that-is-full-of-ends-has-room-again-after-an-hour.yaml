version: 1
duration: 70m
ebb: {leases: true, leaseStore: kubernetes, silenceGrace: 0s}
steps:
  - {at: 5s, hold: {lease: crowd, clients: 4000, term: 3s, for: 2s}}
  - {at: 30m, hold: {lease: early, term: 30s, for: 1s}}
  - {at: 65m, hold: {lease: late, term: 30s, for: 1s}}
expect:
  - {event: leaseRefusal, of: early, with: Overloaded}
  - {event: leaseStart, of: late}
