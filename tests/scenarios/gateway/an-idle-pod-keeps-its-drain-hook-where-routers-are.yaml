# The request waits through the quota's refusal, which the function's own pod causes.
version: 1
duration: 4m
world: {podQuota: 1}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - {at: 2m 3s, gateway: hello}
expect:
  - {event: scaleDown, of: hello, from: 2m 2s, until: 2m 3s}
  - {event: served, of: hello, from: 3m 3s, until: 3m 7s}
  - {event: failed, times: 0}
