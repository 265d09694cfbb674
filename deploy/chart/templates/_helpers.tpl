{{- define "ebb.name" -}}
{{ .Release.Name | trunc 45 | trimSuffix "-" }}
{{- end }}

{{/* For objects outside the release's namespace, where another release may have the same name. */}}
{{- define "ebb.outsideName" -}}
ebb.{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}

{{- define "ebb.selector" -}}
app.kubernetes.io/name: ebb
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ebb.etcdSelector" -}}
app.kubernetes.io/name: ebb-etcd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* With `helm upgrade --reuse-values`, the values that are newer than the release are missing. */}}
{{- define "ebb.functions" -}}
{{ if dig "functions" "enabled" true .Values.AsMap }}true{{ end }}
{{- end }}

{{/* Whether namespaces join and leave while ebb runs. */}}
{{- define "ebb.follows" -}}
{{ if and (or .Values.namespaceSelector .Values.fission.tenants) (not .Values.allNamespaces) }}true{{ end }}
{{- end }}

{{/* The namespaces that are named, as a JSON list. */}}
{{- define "ebb.named" -}}
{{ toJson (ternary list .Values.namespaces (or .Values.allNamespaces (not (empty .Values.namespaceSelector)))) }}
{{- end }}

{{/* The Lease of the election, by which the installation also claims namespaces. */}}
{{- define "ebb.installation" -}}
{{ .Release.Namespace }}/{{ include "ebb.name" . }}
{{- end }}

{{- define "ebb.servicePorts" -}}
{{ ((.Values.services).ports).first | default 20000 }}-{{ ((.Values.services).ports).last | default 29999 }}
{{- end }}

{{- define "ebb.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What the pods of ebb and of its hooks have in common. */}}
{{- define "ebb.podPlacement" -}}
# The variables of a Service called ebb-… would pass for ebb's own.
enableServiceLinks: false
securityContext: {{- include "ebb.podSecurity" . | nindent 2 }}
imagePullSecrets: [{{ range .Values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
priorityClassName: {{ quote .Values.priorityClassName }}
{{- end }}

{{- define "ebb.secret" -}}
{{ .Values.existingSecret | default (include "ebb.name" .) }}
{{- end }}

{{- define "ebb.ownEtcd" -}}
{{ if and .Values.leases.enabled (not .Values.leases.etcd.endpoints) }}true{{ end }}
{{- end }}

{{- define "ebb.etcdHost" -}}
{{ include "ebb.name" . }}-etcd.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Empty if etcd is reached without TLS. */}}
{{- define "ebb.etcdSecret" -}}
{{- if include "ebb.ownEtcd" . -}}
{{ .Values.leases.etcd.tlsSecret | default (printf "%s-etcd" (include "ebb.name" .)) }}
{{- else if .Values.leases.enabled -}}
{{ .Values.leases.etcd.tlsSecret }}
{{- end }}
{{- end }}

{{- define "ebb.gatewayUrl" -}}
{{- $ingress := .Values.gateway.ingress }}
{{- if .Values.gateway.url -}}
{{ .Values.gateway.url }}
{{- else if $ingress.enabled -}}
{{ if $ingress.tlsSecret }}https{{ else }}http{{ end }}://{{ $ingress.host | default .Values.gateway.domain }}
{{- else -}}
http://{{ include "ebb.name" . }}-gateway.{{ .Release.Namespace }}.svc
{{- end }}
{{- end }}

{{/* The `restricted` Pod Security level, in two parts. */}}
{{- define "ebb.podSecurity" -}}
runAsNonRoot: true
{{- if not (or .Values.openShift (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
{{- end }}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "ebb.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}
