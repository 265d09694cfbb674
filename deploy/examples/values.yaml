# The chart with everything turned on.
image: {repository: registry.example/ebb, pullSecrets: [registry]}
allNamespaces: true
existingSecret: ebb-tokens
services: {enabled: true}
accessLog: true
gateway:
  domain: fn.example.com
  behindProxy: true
  ingress: {enabled: true, className: nginx, tlsSecret: fn-wildcard}
fission: {beside: true}
leases:
  enabled: true
  kinds: [namespaces, secrets, deployments.apps]
  etcd: {endpoints: ["https://router-etcd.yuanrong:2379"], tlsSecret: router-etcd-client}
  yuanrongFrontend: http://faas-frontend.yuanrong:8888
  pats: true
env: [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.monitoring:4318"}]
networkPolicy:
  enabled: true
  gateway: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress-nginx}}}]
serviceMonitor: {enabled: true}
alerts: {enabled: true}
grafanaDashboard: {enabled: true}
