version: 1
duration: 3m
ebb: {services: true}
files: [../shop.yaml]
steps:
  - {at: 0s, patch: {kind: Namespace, name: default, merge: {metadata: {annotations: {ebb/idle: 1h}}}}}
  - {at: 50s, connect: {service: db, lasting: 30s}}
  - {at: 1m, sleep: web}
expect:
  - {event: scaleDown, from: 1m 20s, until: 1m 21s, times: 3}
  - {event: failed, times: 0}
