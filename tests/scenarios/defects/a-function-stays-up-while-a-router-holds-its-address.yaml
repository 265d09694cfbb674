# Fission's executor scales down after the idle time, and the router then dials a dead Service.
version: 1
duration: 4m
ebb: {startAsleep: true}
files: [../hello.yaml]
steps:
  - at: 1s
    patch:
      name: hello
      merge: {spec: {idletimeout: 10}}
  - {at: 2m, request: hello}
  - {at: 2m 55s, request: hello}
