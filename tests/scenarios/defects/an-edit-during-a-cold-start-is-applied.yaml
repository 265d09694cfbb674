# Fission's executor loses it.
version: 1
duration: 20s
ebb: {startAsleep: true}
files: [../hello.yaml]
steps:
  - {at: 5s, call: hello}
  - at: 6s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 8080}]}]}}}
expect:
  - {event: rollout, of: hello, from: 6s, until: 7s}
  - {event: address, of: hello, from: 8s, until: 9s}
