metadata: {name: transcode, namespace: default}
spec:
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 10}}
  functionTimeout: 900
  podspec:
    nodeSelector: {pool: video}
    tolerations: [{key: video, operator: Exists}]
    containers: [{name: transcode, image: "registry.example/transcode:5", ports: [{containerPort: 8080}]}]
