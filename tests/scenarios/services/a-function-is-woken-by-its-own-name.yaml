# It is not on the gateway, and the second connection is for its sidecar.
version: 1
duration: 4m
ebb: {services: true, routerAddressTtl: 0s}
manifests:
  - kind: Function
    metadata: {name: api, annotations: {ebb/service: "true"}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      idletimeout: 10
      podspec:
        containers:
          - {image: app, ports: [{containerPort: 8080}]}
          - {name: cache, image: cache, ports: [{containerPort: 6379}]}
steps:
  - {at: 30s, connect: {service: api, port: 80, lasting: 40s}}
  - {at: 2m, connect: {service: api, port: 6379}}
  - {at: 3m, patch: {name: api, merge: {metadata: {annotations: {ebb/service: null}}}}}
expect:
  - {event: served, of: api, times: 2}
  - {event: scaleDown, from: 30s, until: 80s, times: 0}
  - {event: delete, with: Service, from: 3m, times: 1}
