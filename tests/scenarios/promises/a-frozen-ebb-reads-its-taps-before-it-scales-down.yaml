# The deadline passes during the pause, and a tap arrives after it.
version: 1
duration: 5m
files: [../hello.yaml]
steps:
  - {at: 1m, pause: 90s}
  - {at: 2m 10s, tap: hello}
expect:
  - {event: scaleDown, until: 4m 29s, times: 0}
  - {event: scaleDown, of: hello, with: 0, from: 4m 30s, until: 4m 31s}
