metadata: {name: reports, namespace: default}
spec:
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 2}}
  secrets: [{name: warehouse}]
  podspec:
    automountServiceAccountToken: false
    volumes: [{name: work, emptyDir: {sizeLimit: 1Gi}}]
    initContainers:
      - {name: fetch, image: "registry.example/fetch:2", volumeMounts: [{name: work, mountPath: /work}]}
      - {name: check, image: "registry.example/check:2", volumeMounts: [{name: work, mountPath: /work}]}
    containers:
      - name: reports
        image: registry.example/reports:3
        args: [--data, /work]
        env: [{name: MODE, value: batch}]
        envFrom: [{configMapRef: {name: overrides, optional: true}}]
        ports: [{containerPort: 8080}]
        lifecycle: {preStop: {httpGet: {path: /drain, port: 8080}}}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: work, mountPath: /work}]
