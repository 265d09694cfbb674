version: 1
duration: 4m
ebb: {namespaceSelector: env=preview, leases: true, startAsleep: true}
manifests:
  - {kind: Namespace, metadata: {name: stays, labels: {env: preview}}}
  - {kind: Namespace, metadata: {name: leaves, labels: {env: preview}}}
  - kind: Function
    metadata: {namespace: stays, name: web, labels: {ebb/lease: job}}
    spec: &spec {InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}, podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}}
  - {kind: Function, metadata: {namespace: leaves, name: web, labels: {ebb/lease: job}}, spec: *spec}
steps:
  - {at: 5s, hold: {lease: job, term: 30s, for: 1m}}
  - {at: 1m, patch: {kind: Namespace, name: leaves, merge: {metadata: {labels: {env: null}}}}}
expect:
  - {event: delete, of: stays/web, with: Function, times: 1}
  - {event: delete, of: leaves/web, times: 0}
