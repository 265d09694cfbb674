version: 1
duration: 4m
ebb: {services: true, replicas: 2}
files: [../shop.yaml]
steps:
  - {at: 30s, runJob: {cronJob: report, for: 2m}}
  - {at: 1m 30s, restart: 1s}
expect:
  - {event: suspend, until: 1m, times: 1}
  - {event: resume, times: 0}
  - {event: scaleDown, until: 2m 29s, times: 0}
  - {event: scaleDown, from: 2m 30s, until: 2m 35s, times: 3}
