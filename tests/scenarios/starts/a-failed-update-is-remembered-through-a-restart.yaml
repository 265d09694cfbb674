# The update comes while the function sleeps, so the first request finds out that it fails.
version: 1
duration: 10m
ebb: {gatewayOnly: true}
world: {images: {"hello:2": {fails: crashLoop}}}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - at: 2m 30s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 8080}]}]}}}
  - {at: 3m, gateway: hello}
  - {at: 6m, crash: {down: 5s}}
  - {at: 8m, gateway: hello}
expect:
  - {event: served, of: hello, from: 3m, until: 3m 5s}
  - {event: served, of: hello, from: 8m, until: 8m 3s}
  - {event: rollout, from: 6m, times: 0}
  - {event: failed, times: 0}
