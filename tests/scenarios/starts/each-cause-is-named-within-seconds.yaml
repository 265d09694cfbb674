# The cluster knows of each at 2 s. A probe and a port get time in which a slow container may come up.
version: 1
duration: 1m
ebb: {gatewayOnly: true}
world:
  images:
    volume: {fails: missingVolume}
    huge: {fails: unschedulable}
    probe: {fails: probeFailing}
    deaf: {listensAfter: 1h}
manifests:
  - kind: Function
    metadata: {name: volume}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: volume, ports: [{containerPort: 80}]}]}
  - kind: Function
    metadata: {name: huge}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: huge, ports: [{containerPort: 80}]}]}
  - kind: Function
    metadata: {name: probe}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: probe, ports: [{containerPort: 80}], readinessProbe: {periodSeconds: 1, httpGet: {path: /ready, port: 80}}}]}
  - kind: Function
    metadata: {name: deaf}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: deaf, ports: [{containerPort: 80}]}]}
expect:
  - {event: condition, of: volume, with: MissingReference, until: 6s}
  - {event: condition, of: huge, with: Unschedulable, until: 6s}
  - {event: condition, of: probe, with: ProbeFailing, until: 14s}
  - {event: log, of: probe, with: GET /ready on port 80}
  - {event: condition, of: deaf, with: NotListening, until: 13s}
