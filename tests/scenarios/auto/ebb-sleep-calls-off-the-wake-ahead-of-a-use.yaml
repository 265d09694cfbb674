version: 1
duration: 65m
ebb: {gatewayOnly: true, routerAddressTtl: 0s, startAsleep: true}
files: [../timer.yaml]
steps:
  - {at: 1m, every: 15m, until: 50m, gateway: timer}
  - {at: 46m 10s, sleep: timer}
expect:
  - {event: scaleDown, from: 46m 10s, until: 46m 11s}
  - {event: scaleUp, from: 46m, times: 0}
