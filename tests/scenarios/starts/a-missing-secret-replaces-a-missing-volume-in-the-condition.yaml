# Both faults have the reason MissingReference.
version: 1
duration: 5m
world: {images: {"hello:2": {fails: missingVolume}}}
files: [../hello.yaml]
manifests:
  - {kind: Secret, metadata: {name: db}}
steps:
  - {patch: {name: hello, merge: {spec: {secrets: [{name: db}]}}}}
  - at: 20s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 8080}]}]}}}
  - {at: 4m, delete: {kind: Secret, name: db}}
expect:
  - {event: condition, of: hello, with: MissingReference, from: 4m, times: 1}
