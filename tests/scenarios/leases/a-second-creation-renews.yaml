# openYuanrong's manager answers that it exists, and lets it expire a second later.
version: 1
duration: 1m 10s
ebb: {leases: true}
steps:
  - {at: 1s, hold: {lease: job, term: 30s, for: 1s}}
  - {at: 30s, hold: {lease: job, term: 30s, for: 1s}}
expect:
  - {event: leaseStart, of: job, times: 1}
  - {event: leaseEnd, of: job, from: 1m, until: 1m 1s}
