{{- $name := include "ebb.name" . }}
{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels:
      ebb/api: "true"
      {{- include "ebb.selector" . | nindent 6 }}
  endpoints: [{port: metrics}]
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $ours := printf "namespace=%q, service=%q" .Release.Namespace $name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  groups:
    - name: ebb
      rules:
        - alert: EbbDown
          expr: absent(up{ {{- $ours -}} } == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "ebb is not running, so its gateway is down and no function wakes."}
        - alert: EbbHasNoLeader
          expr: max(ebb_leading{ {{- $ours -}} }) == 0
          for: 1m
          labels: {severity: critical}
          annotations: {summary: "No replica leads, so no function wakes or sleeps, and no lease is served."}
        - alert: EbbNeedsAnOperator
          expr: ebb_problems{ {{- $ours -}} } > 0
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "ebb has logged a problem, with how to mend it. See also `ebb doctor`."}
        - alert: EbbIsOverloaded
          expr: increase(ebb_shed_total{ {{- $ours -}}, what!="idle_connection"}[5m]) > 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "ebb turns callers away at its limit on connections. Raise its limit on open files, or add replicas."}
        - alert: EbbIsFrozen
          expr: rate(ebb_frozen_seconds_total{ {{- $ours -}} }[5m]) > 0.05
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "ebb keeps being paused, which delays every sleep and expiry. Check its CPU limit and its node's load."}
        - alert: EbbWakesFail
          expr: increase(fission_function_cold_start_errors_total{ {{- $ours -}} }[15m]) > 2
          labels: {severity: warning}
          annotations: {summary: "A function keeps failing to wake. `ebb why` has the cause."}
        - alert: EbbGatewayFails
          expr: >-
            sum(rate(ebb_gateway_requests_total{ {{- $ours -}}, code="5xx"}[5m]))
            / sum(rate(ebb_gateway_requests_total{ {{- $ours -}} }[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "More than 5% of the gateway's answers are errors."}
{{- end }}
{{- if (.Values.grafanaDashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Values.grafanaDashboard.namespace | default .Release.Namespace | quote }}
  labels: {{ toJson (.Values.grafanaDashboard.labels | default (dict "grafana_dashboard" "1")) }}
data:
  ebb.json: {{ .Files.Get "dashboards/ebb.json" | toJson }}
{{- end }}
