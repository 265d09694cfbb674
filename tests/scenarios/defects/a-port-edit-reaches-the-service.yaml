# Fission's executor leaves the old targetPort.
version: 1
duration: 20s
files: [../hello.yaml]
steps:
  - at: 5s
    patch:
      name: hello
      merge: {spec: {podspec: {containers: [{name: hello, image: "hello:1", ports: [{containerPort: 9090}]}]}}}
  - {at: 6s, request: hello}
  - {at: 10s, request: hello}
expect:
  - {event: update, of: hello, with: Service, from: 7s, until: 8s}
  - {event: served, of: hello, times: 2}
