# The new leader doubts the end that it has inherited, and cannot see the Functions. The kill is still owed.
version: 1
duration: 2m
ebb: {leases: true, yuanrong: true, silenceGrace: 0s}
steps:
  - {at: 5s, frontend: {for: 110s}}
  - {at: 10s, hold: {lease: job, term: 10s, for: 5s}}
  - {at: 40s, outage: 1m}
  - {at: 41s, crash: {down: 1s}}
  - {at: 50s, hold: {lease: job, term: 10s, for: 30s}}
expect:
  - {event: leaseRefusal, of: job, with: Conflict}
  - {event: leaseStart, from: 40s, times: 0}
