# fission fn run-container --name hello --image registry.example/hello:1.4 --port 8080
#   --minscale 0 --maxscale 5 --targetcpu 60 --mincpu 100 --secret db --configmap settings
metadata: {name: hello, namespace: default}
spec:
  InvokeStrategy:
    StrategyType: execution
    ExecutionStrategy:
      ExecutorType: container
      MinScale: 0
      MaxScale: 5
      SpecializationTimeout: 120
      TargetCPUPercent: 0
      hpaMetrics:
        - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
  environment: {namespace: ""}
  package: {packageref: {namespace: ""}}
  functionTimeout: 60
  idletimeout: 120
  resources: {requests: {cpu: 100m}, limits: {cpu: 100m}}
  secrets: [{namespace: default, name: db}]
  configmaps: [{namespace: default, name: settings}]
  podspec:
    terminationGracePeriodSeconds: 360
    imagePullSecrets: [{name: ""}]
    containers:
      - name: hello
        image: registry.example/hello:1.4
        resources: {}
        ports: [{name: http-env, containerPort: 8080, protocol: TCP}]
