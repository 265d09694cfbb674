# Ready turns True only once the image is mended.
version: 1
duration: 4m
ebb: {startAsleep: true}
world: {images: {"hello:1": {fails: imagePull}}}
files: [../hello.yaml]
steps:
  - {at: 5s, call: hello}
  - {at: 3m, restart: 1s}
  - at: 3m 10s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 8080}]}]}}}
  - {at: 3m 20s, call: hello}
expect:
  - {event: condition, of: hello, with: ImagePullFailed, from: 7s, until: 8s}
  - {event: scaleDown, of: hello, with: 0, until: 3m}
  - {event: condition, of: hello, with: Available, from: 7s, until: 3m 9s, times: 0}
  - {event: condition, of: hello, with: Available, from: 3m 10s, until: 3m 11s}
