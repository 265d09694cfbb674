# The API server is in trouble at first, and ebb then restarts.
version: 1
duration: 2m
manifests:
  - kind: Function
    metadata: {name: web, finalizers: [fission.io/function-cleanup]}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
  - kind: Function
    metadata: {name: pooled, finalizers: [fission.io/function-cleanup]}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: poolmgr}}
steps:
  - {at: 9s, api: {fault: throttle, for: 2s, only: patch functions}}
  - {at: 10s, delete: web}
  - {at: 30s, crash: {down: 10s}}
  - {at: 31s, delete: pooled}
expect:
  - {event: delete, of: web, with: Function, from: 10s, until: 12s}
  - {event: delete, of: pooled, with: Function, from: 40s, until: 41s}
