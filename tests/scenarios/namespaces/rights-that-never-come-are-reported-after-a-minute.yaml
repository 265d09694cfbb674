version: 1
duration: 4m
ebb: {namespaceSelector: env=preview}
manifests:
  - {kind: Namespace, metadata: {name: team}}
steps:
  - {at: 10s, api: {fault: forbidden, for: 3m, namespace: team, only: list functions}}
  - {at: 10s, patch: {kind: Namespace, name: team, merge: {metadata: {labels: {env: preview}}}}}
expect:
  - {event: log, with: ebb may not list functions in namespace team, from: 70s, until: 80s}
  - {event: log, with: may not, times: 1}
  - {event: log, with: are no longer refused, from: 3m10s}
