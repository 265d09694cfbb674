# The tour of deploy/quickstart.
version: 1
duration: 30s
ebb: {routerAddressTtl: 0s}
world: {podStart: 1s, endpointSlices: true}
files: [../hello.yaml]
steps:
  - {at: 2s, request: hello}
  - {at: 15s, request: hello}
  - {at: 18s, delete: hello}
expect:
  - {event: scaleDown, of: hello, with: 0, until: 15s}
  - {event: served, of: hello, times: 2}
  - {event: delete, of: hello, from: 18s, times: 3}
