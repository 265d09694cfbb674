# A Function whose idle time ebb learns. Until it has, that is ten minutes.
apiVersion: fission.io/v1
kind: Function
metadata:
  name: timer
  annotations: {ebb/expose: "true", ebb/idle: auto}
spec:
  InvokeStrategy:
    ExecutionStrategy: {ExecutorType: container}
  idletimeout: 600
  podspec:
    containers: [{name: timer, image: "timer:1", ports: [{containerPort: 8080}]}]
