# Fission's executor brings the objects back, and they leak.
version: 1
duration: 1m
ebb: {disableOwnerReferences: true}
files: [../hello.yaml]
steps:
  - {at: 0s, api: {fault: lateWrite, only: create deployments, for: 1s}}
  - {at: 500ms, call: hello}
  - {at: 1s, delete: hello}
expect:
  - {event: delete, of: hello, with: Service, times: 1}
  - {event: create, of: hello, with: Deployment, times: 1}
  - {event: delete, of: hello, with: Deployment, from: 15s, until: 16s}
  - {event: create, of: hello, with: HorizontalPodAutoscaler, times: 0}
