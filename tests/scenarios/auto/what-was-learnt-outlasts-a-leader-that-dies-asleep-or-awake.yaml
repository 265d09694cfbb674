# The first leader dies during a sleep, the second just after a use, and the third after a wake ahead of one.
version: 1
duration: 2h 5m
ebb: {gatewayOnly: true, routerAddressTtl: 0s, startAsleep: true, replicas: 2}
files: [../timer.yaml]
steps:
  - {at: 1m, every: 15m, gateway: timer}
  - {at: 70m, crash: {down: 10s}}
  - {at: 76m 2s, crash: {down: 10s}}
  - {at: 105m 50s, crash: {down: 10s}}
expect:
  - {event: waited, from: 32m, times: 0}
  - {event: failed, times: 0}
  - {event: scaleDown, from: 76m, until: 78m}
  - {event: scaleDown, from: 106m, until: 108m}
