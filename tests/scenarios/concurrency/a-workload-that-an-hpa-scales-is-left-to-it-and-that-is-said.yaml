version: 1
duration: 2m
ebb: {services: true}
files: [../web.yaml]
manifests:
  - {kind: HorizontalPodAutoscaler, metadata: {name: theirs}, spec: {scaleTargetRef: {kind: Deployment, name: web}, maxReplicas: 3}}
steps:
  - {at: 0s, patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/concurrency: "1", ebb/max-replicas: "4"}}}}}
  - {at: 20s, every: 1ms, until: 20s 4ms, connect: {service: web, lasting: 60s}}
  - {at: 50s, delete: {kind: HorizontalPodAutoscaler, name: theirs}}
expect:
  - {event: log, with: "HorizontalPodAutoscaler theirs scales it too", times: 1}
  - {event: scaleUp, until: 50s, times: 0}
  - {event: scaleUp, with: 4, until: 51s}
