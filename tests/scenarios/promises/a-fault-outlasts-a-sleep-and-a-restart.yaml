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
