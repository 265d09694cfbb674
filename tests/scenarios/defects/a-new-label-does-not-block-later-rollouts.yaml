# Fission's executor puts it in the selector, which cannot change.
version: 1
duration: 30s
files: [../hello.yaml]
steps:
  - at: 5s
    patch:
      name: hello
      merge: {metadata: {labels: {team: a}}}
  - at: 10s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 8080}]}]}}}
