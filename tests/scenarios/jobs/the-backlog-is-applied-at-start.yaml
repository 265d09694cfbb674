# After downtime only each client's last event is left, so KeepAlive must create and DelLease must kill.
version: 1
duration: 4m
ebb: {yuanrong: true}
steps:
  - {at: 1s, crash: {down: 150s}}
  - {at: 2s, job: {id: alive, for: 10m}}
  - {at: 3s, job: {id: tidy, for: 100s, ends: true}}
expect:
  - {event: leaseStart, of: alive, from: 2m 31s, until: 2m 35s}
  - {event: kill, of: tidy, from: 2m 31s, until: 2m 35s}
