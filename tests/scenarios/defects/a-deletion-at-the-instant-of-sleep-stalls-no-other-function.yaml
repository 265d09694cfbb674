# In Fission's executor this ends the cache's worker, and all taps and scale-downs hang.
version: 1
duration: 5m
ebb: {routerAddressTtl: 0s, disableOwnerReferences: true}
files: [../hello.yaml]
manifests:
  - kind: Function
    metadata: {name: app}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
steps:
  - {at: 62s 37ms, delete: app}
  - {at: 90s, tap: hello}
expect:
  - {event: delete, of: app, with: Deployment, from: 1m 2s, until: 1m 3s}
  - {event: scaleDown, of: hello, with: 0, from: 3m 30s, until: 3m 31s}
