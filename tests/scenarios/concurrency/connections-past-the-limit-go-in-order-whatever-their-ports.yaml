version: 1
duration: 4m
ebb: {services: true}
files: [../web.yaml]
steps:
  - patch:
      kind: Service
      name: web
      merge:
        metadata: {annotations: {ebb/concurrency-limit: "1", ebb/max-replicas: "1"}}
        spec: {ports: [{name: http, port: 80, targetPort: 8080}, {name: http-admin, port: 81, targetPort: 8080}]}
  # Promise C4 holds these to their order.
  - {at: 3m, every: 2s, until: 3m 6s, connect: {service: web, port: 80, lasting: 5s}}
  - {at: 3m 1s, every: 2s, until: 3m 7s, connect: {service: web, port: 81, lasting: 5s}}
expect:
  - {event: served, times: 6}
  - {event: failed, times: 0}
