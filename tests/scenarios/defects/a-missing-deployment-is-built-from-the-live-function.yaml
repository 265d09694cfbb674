# Fission's executor builds it from the router's stale copy.
version: 1
duration: 1m
files: [../hello.yaml]
steps:
  - {at: 5s, crash: {down: 5s}}
  - at: 6s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 9090}]}]}}}
  - {at: 7s, delete: {kind: Deployment, name: hello}}
  - {at: 9s, request: hello}
expect:
  - {event: create, of: hello, with: Deployment, from: 10s, until: 11s}
  - {event: rollout, times: 0}
  - {event: served, of: hello, times: 1}
