# A failed read is not an empty state, and a restart does not import it again.
version: 1
duration: 8m
ebb: {yuanrong: true}
steps:
  - {at: 0s, manager: 30s}
  - {at: 1s, job: {id: a, for: 5s}}
  - {at: 30s, etcd: {fault: outage, for: 20s}}
  - {at: 2m, restart: 1s}
expect:
  - {event: leaseStart, of: a, from: 50s, until: 53s}
  - {event: log, with: imported 1 of, times: 1}
