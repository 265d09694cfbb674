# ebb sees the pod of the earlier revision before it hears that it has put that revision back.
version: 1
duration: 6m
ebb: {gatewayOnly: true}
world: {podStart: 3s, images: {"hello:2": {fails: crashLoop}}}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - at: 2m 30s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:2", ports: [{containerPort: 8080}]}]}}}
  - {at: 2m 50s, image: {name: "hello:1", fails: imagePull}}
  - {at: 3m, gateway: hello}
  - {at: 3m 2s, stallWatch: {kind: Deployment, for: 20s}}
  - {at: 3m 2s, api: {fault: lateReply, for: 20s, only: patch deployments}}
expect:
  - {event: failed, of: hello, with: ImagePullFailed, until: 3m 40s}
