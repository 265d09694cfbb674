# The label goes while the workload sleeps, and ebb dies after each of its first writes.
version: 1
duration: 3m
ebb: {services: true}
files: [../web.yaml]
steps:
  - {at: 60s, crash: {afterWrites: 1, down: 5s}}
  - {at: 61s, patch: {kind: Service, name: web, merge: {metadata: {labels: {ebb/sleep: null}}}}}
  - {at: 66s 5ms, crash: {afterWrites: 2, down: 5s}}
  - {at: 2m, connect: web}
expect:
  - {event: scaleUp, of: web, with: 2, from: 61s, times: 1}
  - {event: scaleDown, from: 61s, times: 0}
  - {event: delete, with: EndpointSlice, times: 1}
  - {event: served, of: web, times: 1}
