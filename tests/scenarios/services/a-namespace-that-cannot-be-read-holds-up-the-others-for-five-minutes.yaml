# Any port might be in use there. But a namespace that has been deleted stays forbidden for ever.
version: 1
duration: 7m
ebb: {services: true, namespaces: [default, deleted]}
files: [../web.yaml]
manifests: [{kind: ConfigMap, metadata: {namespace: deleted, name: any}}]
steps:
  - {api: {fault: forbidden, for: 7m, namespace: deleted}}
expect:
  - {event: create, until: 5m, times: 0}
  - {event: scaleDown, of: web, times: 1}
