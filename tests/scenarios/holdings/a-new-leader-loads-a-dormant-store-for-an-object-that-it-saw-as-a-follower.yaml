# The store has been idle, so the object waits for the default term of five minutes.
version: 1
duration: 7m
ebb: {replicas: 2, leases: true, leaseStore: kubernetes, leaseKinds: [ConfigMap], apiRate: 2, apiBurst: 1}
steps:
  - {at: 5s, hold: {lease: job, term: 3s, for: 5s}}
  - {at: 1m, apply: {kind: ConfigMap, metadata: {name: held, namespace: default, labels: {ebb/lease: job}}}}
  - {at: 1m 200ms, restart: 8s}
expect:
  - {event: log, with: held deleted, from: 6m, until: 6m 5s}
