# The controller removes ebb's key each time. ebb waits two minutes, and then four.
version: 1
duration: 8m
ebb: {services: true}
files: [../web.yaml]
steps:
  - {at: 1m, gitOps: {for: 7m, ignores: replicas}}
  - {at: 90s, every: 2m, connect: web}
expect:
  - {event: scaleUp, of: web, with: 2, times: 1}
  - {event: scaleDown, from: 1m, times: 0}
  - {event: log, of: web, with: argocd}
  - {event: served, of: web, times: 4}
