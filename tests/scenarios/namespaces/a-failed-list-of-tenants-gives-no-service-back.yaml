version: 1
duration: 5m
ebb: {namespaces: [other], fissionTenants: true, services: true}
files: [../web.yaml]
manifests:
  - {kind: Namespace, metadata: {name: default}}
  - {kind: FissionTenant, metadata: {name: default}, spec: {namespace: default}}
steps:
  - {at: 2m, api: {fault: serverError, for: 1m, only: list fissiontenants}}
  - {at: 2m, crash: {down: 1s}}
expect:
  - {event: scaleDown, of: web, times: 1}
  - {event: scaleUp, times: 0}
  - {event: delete, times: 0}
