version: 1
duration: 3m
ebb: {replicas: 2, startAsleep: true, gatewayOnly: true}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {metadata: {annotations: {ebb/expose: "true"}}}}}
  - {at: 30s, follower: {partition: {for: 1m, fromApiOnly: true}}}
  - {at: 45s, follower: {gateway: hello}}
expect:
  - {event: failed, of: hello, with: Unavailable, from: 45s, until: 46s}
