# The second connection arrives just after the scale-down, while the last pods are still going.
version: 1
duration: 3m
ebb: {services: true}
manifests:
  - kind: StatefulSet
    metadata: {name: db}
    spec:
      replicas: 3
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec: {containers: [{name: db, image: db, ports: [{containerPort: 5432}]}]}
  - kind: Service
    metadata: {name: db, labels: {ebb/sleep: "true"}, annotations: {ebb/idle: 30s}}
    spec: {selector: {app: db}, ports: [{port: 5432, targetPort: 5432}]}
steps:
  - {at: 30s, connect: db}
  - {at: 60s 100ms, connect: db}
expect:
  - {event: scaleDown, of: db, with: 0, from: 60s, until: 60s 100ms}
  - {event: scaleUp, of: db, with: 3, times: 1}
  - {event: served, of: db, times: 2}
