# A week of a request about every ten minutes. Compare `--idle-timeout 1m` with `--idle-timeout 30m`.
version: 1
duration: 7d
files: [../hello.yaml]
steps:
  - {every: 10m, random: true, request: hello}
expect:
  - {event: scaleDown, of: hello, with: 0}
  - {event: failed, times: 0}
