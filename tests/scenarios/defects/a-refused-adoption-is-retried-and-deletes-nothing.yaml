# Fission's executor deletes all three objects when it may not update the Service.
version: 1
duration: 20s
manifests:
  - kind: Function
    metadata: {name: old, uid: 0b1c2d3e-4f50-4a6b-8c7d-9e0f1a2b3c4d, labels: {team: a}}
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
    spec: {selector: *labels, ports: [{name: http-env, port: 80, targetPort: 80}]}
steps:
  - {at: 0s, api: {fault: forbidden, only: patch services, for: 1s}}
  - {at: 10s, call: old}
expect:
  - {event: update, of: old, with: Service, from: 1s, until: 2s}
  - {event: delete, times: 0}
  - {event: address, of: old, times: 1}
