# Fission's executor deletes the objects when a Secret is briefly missing.
version: 1
duration: 1m
manifests:
  - {kind: Secret, metadata: {name: db}}
  - kind: Function
    metadata: {name: app}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      secrets: [{name: db}]
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
steps:
  - {at: 10s, delete: {kind: Secret, name: db}}
  - {at: 15s, call: app}
  - {at: 20s, apply: {kind: Secret, metadata: {name: db}}}
expect:
  - {event: condition, of: app, with: MissingReference, from: 10s, until: 11s}
  - {event: delete, times: 0}
  - {event: address, of: app, from: 15s, until: 16s}
  - {event: condition, of: app, with: Available, from: 20s, until: 21s}
