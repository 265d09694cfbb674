# Its clients would find the workload asleep, with nothing to wake it.
version: 1
duration: 4m
ebb: {services: true}
files: [../web.yaml]
manifests:
  - kind: Service
    metadata: {name: admin, annotations: {ebb/idle: 1m}}
    spec: {selector: {app: web}, ports: [{port: 80, targetPort: web}]}
steps:
  - {at: 2m, patch: {kind: Service, name: admin, merge: {metadata: {labels: {ebb/sleep: "true"}}}}}
expect:
  - {event: log, of: web, with: Service admin also selects}
  - {event: create, until: 2m, times: 0}
  - {event: scaleDown, until: 3m, times: 0}
  - {event: scaleDown, of: web, times: 1}
