{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "ebb.name" . }}
  labels: {{- include "ebb.selector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ebb.selector" . | nindent 6 }}
  ingress:
    {{- range list "gateway" "api" "metrics" }}
    - ports: [{port: {{ . }}}]
      from: {{ get $.Values.networkPolicy . | toJson }}
    {{- end }}
    {{- if (.Values.services).enabled }}
    - ports: [{port: {{ include "ebb.servicePorts" . | replace "-" ", endPort: " }}}]
      from: {{ .Values.networkPolicy.services | default list | toJson }}
    {{- end }}
    - ports: [{port: api}]
      from:
        - podSelector:
            matchLabels: {{- include "ebb.selector" . | nindent 14 }}
{{- end }}
