version: 1
duration: 8m
ebb: {namespaceSelector: env=preview, services: true}
world: {images: {"app:1": {start: 90s}}}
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
  - {at: 4m, connect: team/web}
  - {at: 4m1s, patch: {kind: Namespace, name: team, merge: {metadata: {labels: {env: null}}}}}
  - {at: 4m5s, delete: {kind: EndpointSlice, name: team/web-ebb-ipv4}}
  - {at: 4m6s, patch: {kind: Namespace, name: team, merge: {metadata: {annotations: {ebb/managed-by: null}}}}}
expect:
  - {event: served, of: team/web, from: 5m30s, until: 5m31s}
  - {event: failed, times: 0}
  - {event: log, with: namespace team has left, from: 5m45s, until: 5m46s}
