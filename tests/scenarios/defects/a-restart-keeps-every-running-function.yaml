# Fission's executor sweeps away what another process built.
version: 1
duration: 30s
files: [../hello.yaml]
steps:
  - {at: 10s, restart: 2s}
  - {at: 15s, call: hello}
expect:
  - {event: delete, times: 0}
  - {event: scaleDown, times: 0}
  - {event: rollout, times: 0}
  - {event: address, of: hello, from: 15s, until: 16s}
