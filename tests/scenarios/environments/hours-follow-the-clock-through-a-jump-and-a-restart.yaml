version: 1
duration: 20m
ebb: {services: true}
files: [../web.yaml]
steps:
  # A world begins on a Thursday, at 01:00 in Berlin.
  - {at: 0s, patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/awake: "Mon-Fri 01:05-01:10, Thu 02:00-03:00 Europe/Berlin"}}}}}
  - {at: 4m, crash: {down: 2m}}
  - {at: 12m, clockJump: 3600}
  - {at: 15m, clockJump: 3600}
expect:
  - {event: scaleUp, from: 6m, until: 6m 1s}
  - {event: scaleDown, from: 10m, until: 10m 1s}
  - {event: scaleUp, from: 12m, until: 12m 1s}
  - {event: scaleDown, from: 15m, until: 15m 1s}
  - {event: scaleUp, times: 2}
