# ebb has not heard that it was scaled up, so only the precondition saves it.
version: 1
duration: 16m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 1s}}
  - {at: 15m, stallWatch: {kind: Pat, for: 40s}}
  - {at: 15m 1s, patch: {kind: Pat, name: pat-s-e3b0c442, merge: {spec: {require_count: 1}}}}
expect:
  - {event: patScale, with: 0, until: 5m 5s}
  - {event: delete, with: Pat, times: 0}
