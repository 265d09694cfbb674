version: 1
duration: 3m
ebb: {services: true}
files: [../shop.yaml]
steps:
  - {at: 4s, every: 2s, connect: {service: web, client: {path: /healthz}}}
  - {at: 20s, connect: {service: db, lasting: 1h, client: {podOf: worker}}}
  - {at: 2m, connect: web}
expect:
  - {event: scaleDown, until: 1m, times: 3}
  - {event: suspend, until: 1m}
  - {event: ignored, from: 1m, until: 1m 59s, times: 30}
  - {event: scaleUp, until: 1m 59s, times: 0}
  - {event: scaleUp, from: 2m, until: 2m 1s, times: 3}
  - {event: resume, from: 2m, until: 2m 1s}
  - {event: failed, of: web, times: 0}
