version: 1
duration: 2m
ebb: {services: true}
files: [../web.yaml]
steps:
  - {at: 20s, patch: {kind: Deployment, name: web, merge: {spec: {replicas: 0}}}}
  - {at: 1m, connect: web}
  - {at: 90s, patch: {kind: Service, name: web, merge: {metadata: {labels: {ebb/sleep: null}}}}}
expect:
  - {event: failed, of: web, with: SwitchedOff}
  - {event: scaleUp, times: 0}
