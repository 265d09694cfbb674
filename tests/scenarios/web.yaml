apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: web, ports: [{name: web, containerPort: 8080}]}]
---
apiVersion: v1
kind: Service
metadata:
  name: web
  labels: {ebb/sleep: "true"}
  annotations: {ebb/idle: 30s}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: web}]
