version: 1
duration: 6m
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
  - {at: 2m, crash: {down: 30s}}
  - {at: 2m10s, patch: {kind: Namespace, name: team, merge: {metadata: {labels: {env: null}}}}}
  - {at: 5m, connect: team/web}
expect:
  - {event: scaleDown, of: team/web, times: 1}
  - {event: scaleUp, of: team/web, with: 2, from: 2m30s, until: 2m31s}
  - {event: delete, with: EndpointSlice, times: 1}
  - {event: log, with: namespace team has left, from: 3m30s, until: 5m}
  - {event: served, of: team/web, times: 1}
