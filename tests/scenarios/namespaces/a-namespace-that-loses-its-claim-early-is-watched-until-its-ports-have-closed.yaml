version: 1
duration: 4m
ebb: {namespaceSelector: env=preview, services: true}
manifests:
  - {kind: Namespace, metadata: {name: team, labels: {env: preview}}}
  - kind: Service
    metadata: {namespace: team, name: web, labels: {ebb/sleep: "true"}, annotations: {ebb/idle: 30s}}
    spec: {selector: {app: web}, ports: [{port: 80}]}
  - kind: Deployment
    metadata: {namespace: team, name: web}
    spec:
      replicas: 2
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}}
steps:
  - {at: 2m, patch: {kind: Namespace, name: team, merge: {metadata: {labels: {env: null}}}}}
  - {at: 2m13s, patch: {kind: Namespace, name: team, merge: {metadata: {annotations: {ebb/managed-by: null}}}}}
expect:
  - {event: delete, with: EndpointSlice, from: 2m12s, until: 2m13s}
  - {event: log, with: namespace team has left, from: 2m27s, until: 2m28s}
