version: 1
duration: 7m
ebb: {services: true}
files: [../web.yaml]
steps:
  - {at: 20s, connect: {service: web, lasting: 2m, silent: true}}
  - {at: 3m, patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/idle-connections: close}}}}}
  - {at: 4m, connect: {service: web, lasting: 2m, silent: true}}
expect:
  - {event: scaleDown, until: 2m 49s, times: 0}
  - {event: scaleDown, of: web, from: 4m 30s, until: 4m 40s, times: 1}
