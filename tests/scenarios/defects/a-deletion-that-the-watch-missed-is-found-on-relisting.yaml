# Fission's executor panics.
version: 1
duration: 1m
ebb: {disableOwnerReferences: true}
files: [../hello.yaml]
steps:
  - {at: 5s, stallWatch: {kind: Function, for: 20s}}
  - {at: 10s, delete: hello}
  - {at: 20s, breakWatch: {kind: Function, expired: true}}
expect:
  - {event: delete, until: 20s, times: 0}
  - {event: delete, of: hello, from: 20s, until: 21s, times: 3}
