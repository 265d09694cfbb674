# Fission's executor deletes the objects when a pod takes over 120 s.
version: 1
duration: 3m
world: {podStart: 150s}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {spec: {idletimeout: 300}}}}
  - {at: 10s, call: hello}
  - {at: 2m 40s, call: hello}
expect:
  - {event: refusal, of: hello, with: StartTimedOut, from: 2m 10s, until: 2m 11s}
  - {event: delete, times: 0}
  - {event: address, of: hello, from: 2m 40s, until: 2m 41s}
