version: 1
duration: 30m
ebb: {services: true}
files: [../web.yaml]
steps:
  - {at: 2m, patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/mode: observe, ebb/concurrency: "1", ebb/max-replicas: "5"}}}}}
  - {at: 5m, every: 100ms, until: 5m 1s, connect: {service: web, lasting: 1m}}
expect:
  - {event: scaleUp, with: 2, from: 2m, until: 2m 1s}
  - {event: scaleUp, times: 1}
  - {event: scaleDown, from: 2m, times: 0}
