version: 1
duration: 3m
ebb: {services: true}
files: [../shop.yaml]
world: {images: {web: {start: 5s}}}
steps:
  - {at: 0s, patch: {kind: Namespace, name: default, merge: {metadata: {annotations: {ebb/waiting-page: "true"}}}}}
  - {at: 2m, connect: {service: web, client: {browser: true}}}
  - {at: 2m, connect: web}
expect:
  - {event: waitingPage, from: 2m, until: 2m 1s 100ms, times: 1}
  - {event: served, of: web, times: 2}
