# Fission's executor waits for a request.
version: 1
duration: 20s
manifests:
  - kind: Function
    metadata: {name: app}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: poolmgr}}
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
steps:
  - at: 5s
    patch:
      name: app
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}}}
  - at: 15s
    patch:
      name: app
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: newdeploy}}}}
expect:
  - {event: create, of: app, from: 5s, until: 6s, times: 2}
  - {event: delete, of: app, from: 15s, until: 16s, times: 2}
