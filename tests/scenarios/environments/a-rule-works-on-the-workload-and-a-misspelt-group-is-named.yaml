version: 1
duration: 2m
ebb: {services: true}
files: [../shop.yaml]
steps:
  - {at: 0s, patch: {kind: Deployment, name: web, merge: {metadata: {annotations: {ebb/ignore: path=/metrics}}}}}
  - {at: 0s, patch: {kind: Deployment, name: worker, merge: {metadata: {labels: null, annotations: {ebb/gruop: shop}}}}}
  - {at: 1m, connect: {service: web, client: {path: /metrics}}}
expect:
  - {event: ignored, times: 1}
  - {event: log, of: worker, with: did you mean the annotation ebb/group}
  - {event: scaleDown, of: worker, times: 0}
