# The quota has room for one pod, and the request comes while the last one is leaving.
version: 1
duration: 3m
ebb: {gatewayOnly: true}
world: {podQuota: 1}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - {at: 2m 3s, gateway: hello}
expect:
  - {event: scaleDown, of: hello, from: 2m 2s, until: 2m 3s}
  - {event: served, of: hello, until: 2m 7s}
  - {event: failed, times: 0}
  - {event: condition, with: PodsRefused, times: 0}
