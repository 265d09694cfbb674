# ebb cannot see the request, so the pod's drain hook has to last as long as one can.
version: 1
duration: 5m
ebb: {startAsleep: true}
manifests:
  - kind: Function
    metadata: {name: slow}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      idletimeout: 10
      functionTimeout: 180
      podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}
steps:
  - {at: 5s, request: {function: slow, lasting: 170s}}
expect:
  - {event: scaleDown, of: slow, with: 0, until: 1m 13s}
  - {event: served, of: slow, from: 2m 57s, until: 2m 58s}
