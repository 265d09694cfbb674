version: 1
duration: 50m
ebb: {services: true}
files: [../web.yaml]
steps:
  - {patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/idle: auto, ebb/idle-max: 5m}}}}}
  - {at: 1m, every: 10m, connect: web}
  - {at: 35m, restart: 5s}
  - {at: 45m, patch: {kind: Service, name: web, merge: {metadata: {labels: null}}}}
expect:
  - {event: waited, from: 22m, times: 0}
  - {event: scaleUp, from: 40m, until: 41m}
