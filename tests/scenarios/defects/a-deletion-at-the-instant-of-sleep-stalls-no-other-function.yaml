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
