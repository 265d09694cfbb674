version: 1
duration: 3m
ebb: {services: true}
files: [../shop.yaml]
steps:
  - {at: 1m, patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/needs: db}}}}}
  - {at: 1m, patch: {kind: Service, name: db, merge: {metadata: {annotations: {ebb/needs: web}}}}}
expect:
  - {event: log, of: web, with: "deployment/web needs statefulset/db needs deployment/web"}
  - {event: scaleUp, from: 1m, times: 3}
  - {event: scaleDown, from: 1m, times: 0}
