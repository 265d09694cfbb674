# Fission's executor trusts the stale count of available pods, and gives out a dead address.
version: 1
duration: 2m 10s
files: [../hello.yaml]
steps:
  - {at: 2m 2s 45ms, call: hello}
