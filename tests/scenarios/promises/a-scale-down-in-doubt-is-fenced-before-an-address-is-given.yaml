# The write is held up in the network, and arrives after ebb has given up on it.
version: 1
duration: 3m
files: [../hello.yaml]
steps:
  - {at: 2m, api: {fault: lateWrite, only: deployments/scale, for: 5s}}
  - {at: 2m 5s, call: hello}
expect:
  - {event: address, until: 2m 17s, times: 0}
  - {event: update, of: hello, with: Deployment, from: 2m 17s, until: 2m 18s}
  - {event: address, of: hello, from: 2m 17s, until: 2m 18s}
  - {event: scaleDown, times: 0}
