version: 1
duration: 3m
ebb: {services: true}
files: [../shop.yaml]
world: {images: {db: {start: 10s}}}
steps:
  - {at: 0s, patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/needs: db}}}}}
  - {at: 0s, patch: {kind: Deployment, name: worker, merge: {metadata: {annotations: {ebb/needs: db, ebb/needs-before: request}}}}}
  - {at: 2m, connect: web}
expect:
  - {event: scaleUp, of: worker, from: 2m, until: 2m 1s}
  - {event: scaleUp, of: web, from: 2m 10s, until: 2m 11s, times: 1}
  - {event: served, of: web, from: 2m 12s}
