version: 1
duration: 8m
ebb: {namespaces: [default], fissionTenants: true, routerAddressTtl: 0s, startAsleep: true}
manifests:
  - kind: Function
    metadata: {namespace: team, name: web}
    spec: {idletimeout: 60, InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}, podspec: {containers: [{image: "app:1", ports: [{containerPort: 80}]}]}}
steps:
  - {at: 10s, call: team/web}
  # The roles are bound some seconds after the tenant is made.
  - {at: 20s, api: {fault: forbidden, for: 10s, namespace: team}}
  - {at: 20s, apply: {kind: FissionTenant, metadata: {name: team}, spec: {namespace: team}}}
  - {at: 1m, call: team/web}
  - {at: 3m, call: team/web}
  - {at: 3m30s, delete: {kind: FissionTenant, name: team}}
  - {at: 6m, call: team/web}
expect:
  - {event: refusal, of: team/web, with: NotFound, times: 2}
  - {event: address, of: team/web, times: 2}
  - {event: scaleDown, of: team/web, times: 1}
  - {event: delete, times: 0}
  - {event: log, with: may not, times: 0}
