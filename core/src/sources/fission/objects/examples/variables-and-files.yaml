metadata: {name: report, namespace: default}
spec:
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
  secrets: [{name: tls.example.com, mountPath: tls}, {name: db}]
  configmaps: [{name: settings, mountPath: ./app/settings/}]
  env:
    - {name: MODE, value: live}
    - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: main, optional: true}}}
  podspec:
    containers:
      - image: registry.example/report:3
        ports: [{containerPort: 8080}]
        env: [{name: MODE, value: test}, {name: REGION, value: north}]
