version: 1
duration: 10m
ebb: {fissionTenants: true, namespaces: [default]}
manifests:
  - {kind: FissionTenant, metadata: {name: of-team}, spec: {namespace: team}}
  - kind: Function
    metadata: {name: web, namespace: team, annotations: {ebb/idle: auto, ebb/idle-max: 1m}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 30s, delete: {kind: FissionTenant, name: of-team}}
expect:
  - {event: scaleDown, times: 0}
