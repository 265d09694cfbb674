# Fission's executor ignores both.
version: 1
duration: 30s
files: [../hello.yaml]
steps:
  - at: 5s
    patch:
      name: hello
      merge: {spec: {resources: {limits: {cpu: 500m}}}}
  - at: 15s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {TargetCPUPercent: 50}}}}
