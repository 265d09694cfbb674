# This is the one case in which a function goes to zero under a router.
version: 1
duration: 3m
files: [../hello.yaml]
steps:
  - {at: 2m, api: {fault: lateWrite, only: deployments/scale, for: 3s}}
  - {at: 2m, crash: {down: 1s, afterWrites: 1}}
  - {at: 2m 5s, call: hello}
expect:
  - {event: scaleDown, of: hello, with: 0, from: 2m 17s, until: 2m 17s 200ms}
  - {event: scaleUp, of: hello, with: 1, from: 2m 17s, until: 2m 18s}
