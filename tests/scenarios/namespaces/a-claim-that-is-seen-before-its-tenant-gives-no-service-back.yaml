version: 1
duration: 2m
ebb: {namespaces: [other], fissionTenants: true, services: true}
files: [../web.yaml]
manifests:
  - {kind: Namespace, metadata: {name: default}}
steps:
  - {at: 20s, api: {fault: serverError, for: 30s, only: watch fissiontenants}}
  - {at: 20s, breakWatch: {kind: FissionTenant}}
  - {at: 21s, apply: {kind: FissionTenant, metadata: {name: default}, spec: {namespace: default}}}
  # This stands for another replica, whose watch has shown the tenant.
  - {at: 22s, patch: {kind: Namespace, name: default, merge: {metadata: {annotations: {ebb/managed-by: standalone}}}}}
expect:
  - {event: log, with: has joined, until: 23s}
  - {event: log, with: is leaving, times: 0}
