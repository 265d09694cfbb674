# The old pod serves until the function sleeps, and the old revision is what wakes.
version: 1
duration: 6m
ebb: {gatewayOnly: true}
world: {images: {"hello:nope": {fails: imagePull}}}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - at: 20s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:nope", ports: [{containerPort: 8080}]}]}}}
  - {at: 30s, gateway: hello}
  - {at: 5m, gateway: hello}
expect:
  - {event: condition, of: hello, with: ImagePullFailed, from: 22s, until: 23s}
  - {event: scaleDown, of: hello, until: 5m}
  - {event: served, of: hello, from: 5m, until: 5m 3s}
  - {event: failed, times: 0}
  - {event: condition, of: hello, with: Available, from: 23s, times: 0}
