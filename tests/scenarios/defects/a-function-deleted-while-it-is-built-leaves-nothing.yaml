# Fission's executor brings the objects back, and they leak.
version: 1
duration: 1m
ebb: {disableOwnerReferences: true}
files: [../hello.yaml]
steps:
  - {at: 0s, api: {fault: lateWrite, only: create deployments, for: 1s}}
  - {at: 500ms, call: hello}
  - {at: 1s, delete: hello}
