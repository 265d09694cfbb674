# Fission's executor gives the second router an error.
version: 1
duration: 20s
ebb: {startAsleep: true}
world: {routers: 2}
files: [../hello.yaml]
steps:
  - {at: 5s, every: 100ms, until: 6s, request: hello}
