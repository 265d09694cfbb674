# Fission's executor trusts the stale count of available pods, and gives out a dead address.
version: 1
duration: 2m 10s
files: [../hello.yaml]
steps:
  - {at: 2m 2s 45ms, call: hello}
expect:
  - {event: scaleDown, of: hello, with: 0, from: 2m 2s, until: 2m 2s 40ms}
  - {event: address, of: hello, until: 2m 4s, times: 0}
  - {event: address, of: hello, from: 2m 4s, until: 2m 5s, times: 1}
