# A Function that gets a pod for every two requests in flight.
apiVersion: fission.io/v1
kind: Function
metadata:
  name: render
  annotations: {ebb/expose: "true", ebb/concurrency: "2"}
spec:
  InvokeStrategy:
    ExecutionStrategy: {ExecutorType: container, MinScale: 0, MaxScale: 5}
  idletimeout: 120
  podspec:
    containers: [{name: render, image: "render:1", ports: [{containerPort: 8080}]}]
