# Fission's executor does not watch the HPA.
version: 1
duration: 30s
files: [../hello.yaml]
steps:
  - {at: 5s, delete: {kind: Service, name: hello}}
  - {at: 10s, delete: {kind: HorizontalPodAutoscaler, name: hello}}
  - {at: 15s, delete: {kind: Deployment, name: hello}}
expect:
  - {event: create, of: hello, with: Service, from: 5s, until: 6s}
  - {event: create, of: hello, with: HorizontalPodAutoscaler, from: 10s, until: 11s}
  - {event: create, of: hello, with: Deployment, from: 15s, until: 16s}
