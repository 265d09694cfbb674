# The Function that most scenarios start from.
apiVersion: fission.io/v1
kind: Function
metadata: {name: hello}
spec:
  InvokeStrategy:
    ExecutionStrategy: {ExecutorType: container, MinScale: 0, MaxScale: 5}
  idletimeout: 120
  podspec:
    containers: [{name: hello, image: "hello:1", ports: [{containerPort: 8080}]}]
