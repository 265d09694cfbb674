version: 1
duration: 15m
ebb: {services: true, servicePorts: 1}
files: [../web.yaml]
steps:
  # The key is the user's own, so ebb cannot give the Service back.
  - {at: 0s, patch: {kind: Service, name: web, merge: {spec: {selector: {ebb/proxied: "true"}}}}}
  - {at: 1m, patch: {kind: Service, name: web, merge: {spec: {ports: [{name: site, port: 80, targetPort: web}]}}}}
  - {at: 14m, connect: web}
expect:
  - {event: served, of: web}
