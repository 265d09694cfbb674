version: 1
duration: 7m
ebb: {leases: true, leaseKinds: [ConfigMap, Secret, CronJob]}
manifests:
  - {kind: Secret, metadata: {name: stuck, labels: {ebb/lease: a}, finalizers: [example.com/never]}}
  - {kind: ConfigMap, metadata: {name: other, labels: {ebb/lease: b}}}
steps:
  - {at: 0s, api: {fault: forbidden, for: 7m, only: cronjobs}}
  - {at: 0s, breakWatch: {kind: CronJob}}
  - {at: 5s, hold: {lease: a, term: 5s, for: 1s, ends: true}}
  - {at: 5s, hold: {lease: b, term: 5s, for: 1s, ends: true}}
  - {at: 20s, hold: {lease: a, term: 5s, for: 1s}}
  - {at: 20s, hold: {lease: b, term: 5s, for: 1s}}
expect:
  - {event: log, with: may not list cronjobs.batch}
  - {event: log, with: ConfigMap default/other deleted, until: 8s}
  - {event: leaseStart, of: b, from: 20s, until: 21s}
  - {event: leaseStart, of: a, from: 20s, times: 0}
  - {event: log, with: waits for the finalizer example.com/never, times: 1}
