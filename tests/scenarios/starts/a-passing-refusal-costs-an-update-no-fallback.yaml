# The write that stores the old revision is forbidden, and the right is back for the write after it.
version: 1
duration: 6m
ebb: {gatewayOnly: true}
world: {images: {"hello:2": {fails: crashLoop}}}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - {at: 20s, api: {fault: forbidden, for: 4ms, only: patch deployments}}
  - at: 19s 998ms
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 8080}]}]}}}
  - {at: 5m, gateway: hello}
expect:
  - {event: log, with: ebb may not patch deployments, times: 1}
  - {event: served, of: hello, from: 5m}
  - {event: failed, times: 0}
