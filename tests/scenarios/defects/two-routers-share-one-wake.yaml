# Fission's executor gives the second router an error.
version: 1
duration: 20s
ebb: {startAsleep: true}
world: {routers: 2}
files: [../hello.yaml]
steps:
  - {at: 5s, every: 100ms, until: 6s, request: hello}
expect:
  - {event: scaleUp, of: hello, times: 1}
  - {event: address, of: hello, times: 2}
  - {event: served, of: hello, times: 10}
