# The deadline falls within it.
version: 1
duration: 4m
files: [../hello.yaml]
steps:
  - {at: 1m, outage: 2m}
expect:
  - {event: scaleDown, until: 3m, times: 0}
  - {event: scaleDown, of: hello, with: 0, from: 3m, until: 3m 35s}
