# Fission's executor sweeps what a failed list kept it from adopting.
version: 1
duration: 1m
ebb: {namespaces: [default, team], disableOwnerReferences: true}
files: [../hello.yaml]
manifests:
  - kind: Function
    metadata: {name: kept, namespace: team}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
  - kind: Function
    metadata: {name: gone, namespace: team}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
steps:
  - {at: 10s, crash: {down: 5s}}
  - {at: 11s, delete: team/gone}
  - {at: 12s, api: {fault: serverError, only: list functions, namespace: team, for: 30s}}
  - {at: 20s, call: hello}
expect:
  - {event: delete, until: 42s, times: 0}
  - {event: delete, of: team/gone, from: 42s, times: 2}
  - {event: delete, of: team/kept, times: 0}
