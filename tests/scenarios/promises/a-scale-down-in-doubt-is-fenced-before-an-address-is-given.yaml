# The write is held up in the network, and arrives after ebb has given up on it.
version: 1
duration: 3m
files: [../hello.yaml]
steps:
  - {at: 2m, api: {fault: lateWrite, only: deployments/scale, for: 5s}}
  - {at: 2m 5s, call: hello}
