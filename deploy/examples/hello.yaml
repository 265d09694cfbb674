apiVersion: fission.io/v1
kind: Function
metadata:
  name: hello
  annotations: {ebb/expose: "true"}
spec:
  InvokeStrategy:
    ExecutionStrategy: {ExecutorType: container, MinScale: 0, MaxScale: 3}
  idletimeout: 5
  functionTimeout: 30
  resources:
    requests: {cpu: 10m}
  podspec:
    terminationGracePeriodSeconds: 2
    containers:
      - name: hello
        image: busybox:stable
        command: [sh, -c]
        args: ['trap exit TERM; echo "hello from $HOSTNAME" >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
        ports: [{containerPort: 8080}]
  # Fission's CRD requires these two. ebb does not read them.
  environment: {namespace: ""}
  package: {packageref: {namespace: ""}}
