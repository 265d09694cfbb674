# Fission's executor makes the Service select a label that was added after the pods were made.
version: 1
duration: 10s
manifests:
  - kind: Function
    metadata: {name: old, uid: 0b1c2d3e-4f50-4a6b-8c7d-9e0f1a2b3c4d, labels: {team: a, added: later}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
  - kind: Deployment
    metadata: &metadata
      name: container-old-default-8c7d-9e0f1a2b3c4d
      annotations: {executorInstanceId: abcd1234}
      labels: &labels
        executorType: container
        functionName: old
        functionNamespace: default
        functionUid: 0b1c2d3e-4f50-4a6b-8c7d-9e0f1a2b3c4d
        team: a
    spec:
      selector: {matchLabels: *labels}
      revisionHistoryLimit: 0
      strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 20%, maxUnavailable: 20%}}
      template:
        metadata: {labels: *labels}
        spec:
          containers:
            - name: old
              image: "app:1"
              ports: [{containerPort: 80}]
              env: [{name: RESOURCE_VERSION_COUNT, value: "0"}]
              lifecycle: {preStop: {exec: {command: [/bin/sleep, "360"]}}}
  - kind: Service
    metadata: *metadata
    spec: {selector: {<<: *labels, added: later}, ports: [{name: http-env, port: 80, targetPort: 80}]}
steps:
  - {at: 5s, request: old}
expect:
  - {event: served, of: old, from: 5s, until: 5s 100ms}
  - {event: rollout, times: 0}
