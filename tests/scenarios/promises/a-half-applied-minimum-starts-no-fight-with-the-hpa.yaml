# The first edit gives the function an HPA, and the second makes it invalid before its Deployment is rewritten.
version: 1
duration: 20m
manifests:
  - kind: Function
    metadata: {name: web}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MinScale: 2, MaxScale: 2}}
      podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}
steps:
  - {at: 10s, api: {fault: throttle, for: 30s, only: patch deployments}}
  - {at: 11s, patch: {name: web, merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 1}}}}}}
  - {at: 20s, patch: {name: web, merge: {spec: {podspec: {hostNetwork: true}}}}}
expect:
  - {event: create, with: HorizontalPodAutoscaler, times: 1}
  - {event: scaleUp, times: 0}
