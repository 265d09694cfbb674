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
