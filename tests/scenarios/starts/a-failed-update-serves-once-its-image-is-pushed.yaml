# Beside a pod that serves, the update is tried again.
version: 1
duration: 7m
ebb: {gatewayOnly: true}
world: {images: {"hello:2": {fails: imagePull}}}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - at: 20s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 8080}]}]}}}
  - {at: 4m, image: {name: "hello:2"}}
  - {at: 5m, gateway: hello}
expect:
  - {event: condition, of: hello, with: ImagePullFailed, until: 23s}
  - {event: condition, of: hello, with: Available, from: 5m, until: 5m 10s}
  - {event: failed, times: 0}
