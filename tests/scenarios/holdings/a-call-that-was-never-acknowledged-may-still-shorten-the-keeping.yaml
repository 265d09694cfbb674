# The second client creates the lease again with no time to keep. etcd is so slow that only the end of that lease is stored.
version: 1
seed: 8912
duration: 1m 51s
ebb: {leases: true, gatewayOnly: true, silenceGrace: 0s, namespaces: [default], leaseKinds: [Secret, ConfigMap, Namespace]}
steps:
  - {at: 25s 7ms, etcd: {fault: lateWrite, for: 1m 13s 909ms, percent: 50}}
  - {at: 28s 1ms, hold: {lease: x, term: 30s, for: 3m 49s 703ms, keep: 20s, renewOnUse: true}}
  - {at: 49s 736ms, etcd: {fault: lateWrite, for: 51s 762ms, percent: 50}}
  - {at: 1m 488ms, endLease: x}
  - {at: 1m 11s 357ms, etcd: {fault: delay, for: 1m 6s 937ms}}
  - {at: 1m 22s 904ms, hold: {lease: x, term: 3s, for: 32s 180ms, renewOnUse: true}}
expect:
  - {event: leaseEnd, of: x, from: 1m 26s}
