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
expect:
  - {event: scaleDown, of: hello, from: 2m, until: 3m 2s, times: 0}
  - {event: served, of: hello, times: 2}
  - {event: scaleDown, of: hello, with: 0, from: 3m 2s, until: 3m 11s}
