apiVersion: v1
kind: Namespace
metadata:
  name: default
  annotations: {ebb/group: shop, ebb/idle: 30s, ebb/ignore: path=/healthz}
---
apiVersion: v1
kind: Service
metadata: {name: web, labels: {ebb/sleep: "true"}}
spec: {selector: {app: web}, ports: [{name: http, port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, ports: [{containerPort: 80}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: db, labels: {ebb/sleep: "true"}}
spec: {selector: {app: db}, ports: [{port: 5432}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db, ports: [{containerPort: 5432}]}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, labels: {ebb/sleep: "true"}}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec: {containers: [{name: worker, image: worker}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, labels: {ebb/sleep: "true"}}
spec: {schedule: "*/5 * * * *"}
