version: 1
duration: 3m
ebb: {services: true}
files: [../shop.yaml]
steps:
  - {at: 0s, patch: {kind: Service, name: db, merge: {metadata: {annotations: {ebb/ignore: from=10.9.0.0/16, ebb/idle: 1h}}}}}
  - {at: 20s, connect: {service: db, lasting: 2m, client: {address: 10.9.0.1}}}
  - {at: 30s, delete: {kind: Service, name: db}}
  - {at: 30s, delete: {kind: StatefulSet, name: db}}
  - {at: 35s, killPod: web}
  - {at: 2m 30s, connect: web}
expect:
  - {event: served, of: web}
