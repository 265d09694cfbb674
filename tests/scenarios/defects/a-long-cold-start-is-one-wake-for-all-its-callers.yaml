# Fission's executor fails the waiters after 60 s, and starts again.
version: 1
duration: 2m
ebb: {startAsleep: true}
world: {podStart: 90s}
files: [../hello.yaml]
steps:
  - {at: 5s, call: hello}
  - {at: 70s, call: hello}
expect:
  - {event: scaleUp, of: hello, times: 1}
  - {event: address, of: hello, from: 1m 35s, until: 1m 36s, times: 2}
  - {event: refusal, times: 0}
