# Kubernetes calls the new pod ready, and removes the one that served.
version: 1
duration: 2m
ebb: {gatewayOnly: true}
world: {images: {"hello:deaf": {listensAfter: 1h}}}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - at: 20s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:deaf", ports: [{containerPort: 8080}]}]}}}
  - {at: 25s, gateway: hello}
expect:
  - {event: condition, of: hello, with: NotListening, from: 32s, until: 33s}
  - {event: served, of: hello, until: 50s}
  - {event: failed, times: 0}
