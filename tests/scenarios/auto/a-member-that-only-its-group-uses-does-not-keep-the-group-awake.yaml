version: 1
duration: 90m
ebb: {services: true}
files: [../shop.yaml]
steps:
  - {patch: {kind: Namespace, name: default, merge: {metadata: {annotations: {ebb/idle: auto}}}}}
  - {at: 1m, every: 20m, connect: web}
  - {at: 1m 5s, every: 20m, connect: {service: db, client: {podOf: web}}}
expect:
  - {event: scaleDown, of: db, from: 81m, until: 83m}
  - {event: waited, of: web, from: 60m, times: 0}
