version: 1
duration: 2m
ebb: {gatewayOnly: true, startAsleep: true}
world: {images: {"hello:1": {fails: busyRegistry}}}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - {at: 5s, gateway: hello}
  - {at: 30s, image: {name: "hello:1"}}
expect:
  - {event: condition, of: hello, with: ImagePullFailed, from: 17s, until: 18s}
  - {event: served, of: hello, from: 32s, until: 33s}
  - {event: failed, times: 0}
