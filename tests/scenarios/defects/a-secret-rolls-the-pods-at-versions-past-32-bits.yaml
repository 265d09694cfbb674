# The model's resource versions begin above 2^31, where the sum of Fission's executor sticks.
version: 1
duration: 30s
manifests:
  - {kind: Secret, metadata: {name: db}}
  - kind: Function
    metadata: {name: app}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      secrets: [{name: db}]
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
steps:
  - {at: 10s, apply: {kind: Secret, metadata: {name: db}}}
  - {at: 20s, apply: {kind: Secret, metadata: {name: db}}}
expect:
  - {event: rollout, of: app, from: 10s, until: 11s, times: 1}
  - {event: rollout, of: app, from: 20s, until: 21s, times: 1}
