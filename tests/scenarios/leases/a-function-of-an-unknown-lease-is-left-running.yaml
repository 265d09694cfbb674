# A lost volume or a mistyped prefix must delete nothing.
version: 1
duration: 1m
ebb: {leases: true}
files: [../hello.yaml]
steps:
  - {at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: job}}}}}
expect:
  - {event: log, of: hello, with: no record of its lease}
  - {event: delete, times: 0}
