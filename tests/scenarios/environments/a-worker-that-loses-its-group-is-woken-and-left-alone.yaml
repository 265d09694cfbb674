version: 1
duration: 10m
ebb: {services: true}
files: [../shop.yaml]
steps:
  - {at: 1m, patch: {kind: Namespace, name: default, merge: {metadata: {annotations: {ebb/group: null}}}}}
expect:
  - {event: scaleUp, of: worker, times: 1}
  - {event: resume, times: 1}
  - {event: scaleDown, from: 1m, times: 0}
  - {event: suspend, from: 1m, times: 0}
