# The job stops after six runs. ebb wakes for one more, and then no longer.
version: 1
duration: 2h 30m
ebb: {gatewayOnly: true, routerAddressTtl: 0s, startAsleep: true}
files: [../timer.yaml]
steps:
  - {at: 1m, every: 15m, until: 80m, gateway: {function: timer, lasting: 3s}}
expect:
  - {event: waited, times: 3}
  - {event: waited, from: 32m, times: 0}
  - {event: scaleDown, from: 76m 33s, until: 76m 34s}
  - {event: scaleUp, from: 90m 34s, until: 90m 55s}
  - {event: scaleUp, from: 91m, times: 0}
