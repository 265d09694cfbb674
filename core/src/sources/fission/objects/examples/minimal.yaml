metadata: {name: tiny, namespace: default}
spec:
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
  podspec:
    containers: [{image: "registry.example/tiny:1", ports: [{containerPort: 3000}]}]
