metadata:
  name: image-processing-pipeline
  namespace: team-payments-production
  labels: {team: payments, app.kubernetes.io/part-of: checkout}
  annotations: {owner: payments@example.com}
spec:
  InvokeStrategy:
    ExecutionStrategy:
      ExecutorType: container
      MinScale: 2
      MaxScale: 20
      TargetCPUPercent: 100
      hpaMetrics:
        - {type: Pods, pods: {metric: {name: queue_depth}, target: {type: AverageValue, averageValue: "30"}}}
      hpaBehavior: {scaleDown: {stabilizationWindowSeconds: 600}}
  resources: {requests: {cpu: 250m, memory: 128Mi}}
  podspec:
    terminationGracePeriodSeconds: 30
    imagePullSecrets: [{name: registry}]
    dnsConfig: {options: [{name: ndots, value: "2"}]}
    topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}
    containers:
      - name: api
        image: registry.example/pipeline:7
        imagePullPolicy: Always
        ports: [{containerPort: 9000}]
        resources: {requests: {memory: 512Mi}, limits: {memory: 512Mi}}
        readinessProbe: {httpGet: {path: /ready, port: 9000}}
