# openYuanrong's manager waits 30 s for each, with all renewals behind them.
version: 1
duration: 3m
ebb: {yuanrong: true}
steps:
  - {at: 0s, frontend: {for: 2m, hangs: true}}
  - {at: 1s, job: {id: many, clients: 10, for: 1m, ends: true}}
  - {at: 65s, event: {type: NewLease, id: prompt}}
expect:
  - {event: leaseStart, of: prompt, from: 1m 5s, until: 1m 6s}
  - {event: kill, until: 2m, times: 0}
  - {event: kill, times: 10}
