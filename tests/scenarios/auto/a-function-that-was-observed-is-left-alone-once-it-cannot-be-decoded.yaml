version: 1
duration: 10m
manifests:
  - kind: Function
    metadata: {name: web, annotations: {ebb/mode: observe}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 2m, patch: {name: web, merge: {metadata: {annotations: null}, spec: {idletimeout: soon}}}}
expect:
  - {event: condition, with: Undecodable}
  - {event: scaleDown, times: 0}
