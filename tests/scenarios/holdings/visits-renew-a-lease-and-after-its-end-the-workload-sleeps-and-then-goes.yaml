# The client leaves at once. The last visit before the end is at 2m 30s.
version: 1
duration: 7m
ebb: {services: true, leases: true, leaseStore: kubernetes, leaseKinds: [Deployment, Service]}
files: [../web.yaml]
steps:
  - {at: 1s, hold: {lease: preview, term: 1m, for: 5s, renewOnUse: true, keep: 2m}}
  - {at: 6s, patch: {kind: Service, name: web, merge: {metadata: {labels: {ebb/lease: preview}, annotations: {ebb/idle: 1h}}}}}
  - {at: 6s, patch: {kind: Deployment, name: web, merge: {metadata: {labels: {ebb/lease: preview}}}}}
  - {at: 30s, every: 40s, until: 3m, connect: web}
  - {at: 4m, every: 10s, until: 5m, connect: web}
expect:
  - {event: scaleUp, of: web, from: 3m 30s, times: 1}
  - {event: leaseEnd, of: preview, from: 3m 30s, until: 3m 31s, times: 1}
  - {event: scaleDown, of: web, from: 3m 30s, until: 3m 31s}
  - {event: log, with: "deleted, as its lease has ended", from: 5m 30s, until: 5m 31s, times: 2}
