version: 1
duration: 1m
ebb: {gatewayOnly: true, requestsMax: 20}
files: [../hello.yaml]
manifests:
  - kind: Function
    metadata: {name: slow, annotations: {ebb/expose: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec: {containers: [{image: slow, ports: [{containerPort: 80}]}]}
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - {at: 10s, every: 1ms, until: 10s 30ms, gateway: {function: slow, lasting: 40s}}
  - {at: 11s, every: 1s, until: 21s, gateway: hello}
expect:
  - {event: failed, of: slow, with: Overloaded, times: 15}
  - {event: served, of: hello, times: 10}
