# The HPA held the only record of the old minimum, so the Function's own 0 now counts.
version: 1
duration: 4m
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 2}}}}}}
  - at: 10s
    patch:
      name: hello
      merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 0}}, podspec: {hostNetwork: true}}}
  - {at: 20s, delete: {kind: HorizontalPodAutoscaler, name: hello}}
expect:
  - {event: scaleDown, of: hello, with: 0, from: 2m 20s, until: 2m 21s}
