version: 1
duration: 4m
ebb: {gatewayOnly: true, startAsleep: true}
world: {images: {"hello:1": {listensAfter: 2s, warmsUpFor: 500ms, probedEvery: 10s}}}
files: [../hello.yaml]
steps:
  - patch:
      name: hello
      merge:
        metadata: {annotations: {ebb/expose: "true"}}
        spec:
          idletimeout: 30
          podspec: {containers: [{name: hello, image: "hello:1", ports: [{containerPort: 8080}], readinessProbe: {httpGet: {port: 8080}}}]}
  - {at: 10s, gateway: hello}
  - {at: 2m, patch: {name: hello, merge: {metadata: {annotations: {ebb/early-probes: "false"}}}}}
  - {at: 3m, gateway: hello}
expect:
  - {event: served, from: 14s 500ms, until: 14s 600ms}
  - {event: served, from: 3m 12s, until: 3m 12s 100ms}
