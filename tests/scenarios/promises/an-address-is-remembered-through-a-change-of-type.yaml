# A router may still hold it when the function comes back.
version: 1
duration: 3m
files: [../hello.yaml]
steps:
  - at: 1s
    patch:
      name: hello
      merge: {spec: {idletimeout: 0}}
  - {at: 60s, call: hello}
  - at: 70s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: poolmgr}}}}
  - at: 75s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}}}
expect:
  - {event: create, of: hello, with: Deployment, from: 1m 15s, until: 1m 16s}
  - {event: scaleDown, until: 2m, times: 0}
  - {event: scaleDown, of: hello, with: 0, from: 2m, until: 2m 6s}
