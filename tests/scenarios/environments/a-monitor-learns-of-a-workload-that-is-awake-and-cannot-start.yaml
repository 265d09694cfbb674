version: 1
duration: 3m
ebb: {services: true}
files: [../shop.yaml]
steps:
  - {at: 1m, image: {name: web, fails: crashLoop}}
  - {at: 1m 10s, connect: {service: web, client: {path: /healthz}}}
  - {at: 1m 20s, connect: web}
  - {at: 1m 40s, connect: {service: web, client: {path: /healthz}}}
expect:
  - {event: ignored, times: 1}
  - {event: failed, of: web, from: 1m 40s, times: 1}
