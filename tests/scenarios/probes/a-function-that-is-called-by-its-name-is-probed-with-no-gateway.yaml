version: 1
duration: 4m
ebb: {services: true, startAsleep: true}
world: {images: {"hello:1": {warmsUpFor: 500ms, probedEvery: 10s}}}
files: [../hello.yaml]
steps:
  - patch:
      name: hello
      merge:
        metadata: {annotations: {ebb/service: "true"}}
        spec:
          podspec: {containers: [{name: hello, image: "hello:1", ports: [{containerPort: 8080}], readinessProbe: {tcpSocket: {port: 8080}}}]}
  - {at: 3m, connect: hello}
expect:
  - {event: served, from: 3m 2s 500ms, until: 3m 2s 600ms}
