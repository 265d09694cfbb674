# The restart is the one that ends every run, after which ebb may write nothing.
version: 1
duration: 10m
ebb: {services: true}
files: [../web.yaml]
steps:
  - {patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/mode: observe}}}}}
  - {at: 1m, image: {name: web, fails: unschedulable}}
  - {at: 2m, every: 5s, until: 2m 6s, killPod: web}
expect:
  - {event: log, with: Unschedulable}
