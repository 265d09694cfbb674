apiVersion: v1
kind: Service
metadata:
  name: {{ include "ebb.name" . }}
  # The command line finds ebb and its token by these.
  labels:
    ebb/api: "true"
    {{- include "ebb.selector" . | nindent 4 }}
  annotations: {ebb/token-secret: {{ include "ebb.secret" . | quote }}}
spec:
  selector: {{- include "ebb.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8888, targetPort: api}
    - {name: metrics, port: 8080, targetPort: metrics}
{{- with .Values.gateway }}
{{- if and .enabled (include "ebb.functions" $) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ebb.name" $ }}-gateway
  labels: {{- include "ebb.selector" $ | nindent 4 }}
  annotations: {{ toJson .service.annotations }}
spec:
  type: {{ .service.type }}
  selector: {{- include "ebb.selector" $ | nindent 4 }}
  ports: [{name: gateway, port: 80, targetPort: gateway}]
{{- end }}
{{- if .ingress.enabled }}
{{- $hosts := compact (list .ingress.host (and .domain (printf "*.%s" .domain))) }}
{{- if not (and .enabled $hosts (include "ebb.functions" $)) }}
  {{- fail "gateway.ingress needs functions.enabled, gateway.enabled, and gateway.ingress.host or gateway.domain" }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "ebb.name" $ }}
  labels: {{- include "ebb.selector" $ | nindent 4 }}
  annotations: {{ toJson .ingress.annotations }}
spec:
  {{- with .ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .ingress.tlsSecret }}
  tls: [{secretName: {{ quote . }}, hosts: {{ toJson $hosts }}}]
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "ebb.name" $ }}-gateway, port: {name: gateway}}
    {{- end }}
{{- end }}
{{- end }}
