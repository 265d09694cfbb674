version: 1
duration: 8m
manifests:
  - kind: Function
    metadata:
      name: render
      annotations: {ebb/expose: "true", ebb/concurrency: "5", ebb/scale-down-delay: 1m, ebb/idle: auto, ebb/idle-min: 2s, ebb/idle-max: 200s}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MinScale: 2, MaxScale: 4}}
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 27s, every: 40s, gateway: render}
  - {at: 6m 10s, every: 400ms, until: 6m 15s, gateway: {function: render, lasting: 12s}}
expect:
  - {event: scaleDown, with: 2, from: 6m 28s, until: 6m 35s}
