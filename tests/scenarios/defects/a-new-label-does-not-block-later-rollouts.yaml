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
expect:
  - {event: rollout, until: 9s, times: 0}
  - {event: rollout, of: hello, from: 10s, until: 11s}
