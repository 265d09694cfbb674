# Fission's executor checks it in one namespace, and uses it from the other.
version: 1
duration: 10s
ebb: {functionNamespace: functions}
manifests:
  - {kind: Secret, metadata: {name: db}}
  - kind: Function
    metadata: {name: app}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      secrets: [{name: db}]
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
steps:
  - {at: 5s, call: app}
expect:
  - {event: refusal, of: app, with: InvalidSpec}
  - {event: create, of: app, with: Deployment, times: 0}
