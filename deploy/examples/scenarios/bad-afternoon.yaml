# Three functions through a burst of load, an API server outage, a crash and a bad image.
version: 1
duration: 40m
world:
  podStart: 4s
  endpointSlices: true
  images: {"reports:2": {fails: imagePull}}
manifests:
  - kind: Function
    metadata: {name: checkout}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MinScale: 1, MaxScale: 6}}
      podspec: {containers: [{image: "checkout:1", ports: [{containerPort: 80}]}]}
  - kind: Function
    metadata: {name: thumbnails}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: "thumbnails:1", ports: [{containerPort: 80}]}]}
  - kind: Function
    metadata: {name: reports}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: "reports:1", ports: [{containerPort: 80}]}]}
steps:
  - {at: 10s, every: 15s, random: true, request: checkout}
  - {at: 30s, every: 100s, random: true, request: thumbnails}
  - {at: 3m, every: 5m, request: reports}
  - {at: 5m, load: {function: checkout, pods: 4}}
  - {at: 9m, load: {function: checkout, pods: 1}}
  - {at: 13m 30s, outage: 3m}
  - {at: 21m, crash: {down: 10s}}
  - at: 26m
    patch:
      name: reports
      merge: {spec: {podspec: {containers: [{image: "reports:2", ports: [{containerPort: 80}]}]}}}
  - {at: 31m, image: {name: "reports:2"}}
expect:
  - {event: failed, of: checkout, times: 0}
  - {event: scaleDown, from: 13m 30s, until: 16m 30s, times: 0}
  - {event: condition, of: reports, with: ImagePullFailed, from: 26m, until: 31m}
  - {event: failed, of: reports, times: 0}
  - {event: condition, of: reports, with: Available, from: 31m}
