# The last renewal is at 41 s.
version: 1
duration: 2m
ebb: {leases: true, leaseStore: kubernetes, leaseKinds: [Namespace, Secret]}
manifests:
  - {kind: Namespace, metadata: {name: pr-42, labels: {ebb/lease: pr-42}}}
  - {kind: Namespace, metadata: {name: kube-system, labels: {ebb/lease: pr-42}}}
  - {kind: Secret, metadata: {name: saved, labels: {ebb/lease: pr-42}}}
  - {kind: Secret, metadata: {name: controlled, labels: {ebb/lease: pr-42}}}
  - {kind: Secret, metadata: {name: stray, labels: {ebb/lease: mistyped}}}
steps:
  - {at: 1s, hold: {lease: pr-42, term: 1m, for: 50s}}
  - {at: 5s, patch: {kind: Secret, name: controlled, merge: {metadata: {ownerReferences: [{controller: true}]}}}}
  - {at: 95s, patch: {kind: Secret, name: saved, merge: {metadata: {labels: {ebb/lease: null}}}}}
expect:
  - {event: log, with: Namespace pr-42 deleted, from: 101s, until: 106s}
  - {event: log, with: "deleted, as its lease has ended", times: 1}
  - {event: log, with: no record of lease mistyped}
