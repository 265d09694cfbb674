# The function sleeps 120 s after its pod is ready.
version: 1
duration: 3m
files: [../hello.yaml]
steps:
  - {at: 30s, clockJump: 86400}
  - {at: 60s, clockJump: -172800}
expect:
  - {event: scaleDown, of: hello, with: 0, from: 2m 2s, until: 2m 3s}
