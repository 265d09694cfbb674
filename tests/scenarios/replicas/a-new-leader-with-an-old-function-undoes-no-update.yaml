# The first leader learns of the edit from a conflict. The second takes over while its watch still shows the old spec.
version: 1
seed: 1090
duration: 1m 39s
ebb:
  namespaces:
  - default
  - team
  apiRate: 2
  apiBurst: 1
  gatewayOnly: true
  replicas: 2
  showsPhases: true
world:
  podStart: 20s
  routers: 2
  endpointSlices: true
  jitter: true
  pageSize: 1
manifests:
- kind: Function
  metadata:
    name: d
    namespace: default
    annotations:
      ebb/expose: "true"
  spec:
    InvokeStrategy:
      ExecutionStrategy:
        ExecutorType: container
        MaxScale: 6
        MinScale: 0
    idletimeout: 0
    podspec:
      containers:
      - env:
        - name: MODE
          value: b
        image: app:2
        name: app
        ports:
        - containerPort: 80
steps:
- at: 2s 711ms
  pause: 1s 754ms
- at: 12s 247ms
  stallWatch:
    kind: Function
    for: 2m 54s 831ms
- at: 55s 676ms
  apply:
    kind: Function
    metadata:
      name: d
      namespace: default
      annotations:
        ebb/expose: "true"
      finalizers:
      - fission.io/function-cleanup
    spec:
      InvokeStrategy:
        ExecutionStrategy:
          ExecutorType: container
          MaxScale: 2
          MinScale: 1
      idletimeout: 30
      podspec:
        containers:
        - image: app:1
          name: app
          ports:
          - containerPort: 80
- at: 1m 24s 527ms
  partition:
    for: 56s 895ms
    fromApiOnly: true
expect:
  - {event: rollout, of: d, times: 1}
  - {event: leader, times: 2}
