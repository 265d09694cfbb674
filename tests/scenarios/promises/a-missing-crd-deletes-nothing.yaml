# It goes while ebb is down, and comes back.
version: 1
duration: 1m
ebb: {disableOwnerReferences: true}
files: [../hello.yaml]
steps:
  - {at: 5s, crash: {down: 5s}}
  - {at: 6s, api: {fault: missingCrd, for: 30s}}
  - {at: 20s, call: hello}
expect:
  - {event: log, with: CRD is missing}
  - {event: delete, times: 0}
