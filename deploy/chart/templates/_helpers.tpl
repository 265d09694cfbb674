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

{{/* Where the leases are kept. It is empty if they are off. Unless the values say otherwise, they stay where they are. */}}
{{- define "ebb.leaseStore" -}}
{{- $leases := .Values.leases }}
{{- $etcd := printf "%s-etcd" (include "ebb.name" .) }}
{{- if not $leases.enabled }}
{{- else if $leases.store }}{{ $leases.store }}
{{- else if or $leases.etcd.standBy (include "ebb.hasOpenLeaseStore" .) }}kubernetes
{{- else if or $leases.etcd.endpoints $leases.etcd.tlsSecret }}etcd
{{- else if lookup "apps/v1" "StatefulSet" .Release.Namespace $etcd }}etcd
{{- else if lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-0" $etcd) }}etcd
{{- else }}kubernetes
{{- end }}
{{- end }}

{{/* Whether the cluster's API has leases that `ebb lease migrate` has not moved away. */}}
{{- define "ebb.hasOpenLeaseStore" -}}
{{- $fence := lookup "coordination.k8s.io/v1" "Lease" .Release.Namespace (include "ebb.leaseStoreName" .) }}
{{- if and $fence (not (contains "\"closed\"" (dig "metadata" "annotations" "ebb/leases" "" $fence))) }}true{{ end }}
{{- end }}

{{/* All kinds that a lease may hold, as a JSON list. */}}
{{- define "ebb.leaseKinds" -}}
{{ toJson (ternary (concat (.Values.leases.kinds | default list) (.Values.leases.clusterKinds | default list) | uniq | default list) list .Values.leases.enabled) }}
{{- end }}

{{- define "ebb.leaseStoreName" -}}
{{ include "ebb.name" . }}-leases
{{- end }}

{{/* Whether ebb is told of an etcd, as its store or for `ebb lease migrate`. */}}
{{- define "ebb.hasEtcd" -}}
{{- $etcd := .Values.leases.etcd }}
{{- if and .Values.leases.enabled (or (eq (include "ebb.leaseStore" .) "etcd") $etcd.endpoints $etcd.standBy) }}true{{ end }}
{{- end }}

{{- define "ebb.ownEtcd" -}}
{{ if and (include "ebb.hasEtcd" .) (not .Values.leases.etcd.endpoints) }}true{{ end }}
{{- end }}

{{- define "ebb.etcdHost" -}}
{{ include "ebb.name" . }}-etcd.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Empty if etcd is reached without TLS. */}}
{{- define "ebb.etcdSecret" -}}
{{- if include "ebb.ownEtcd" . -}}
{{ .Values.leases.etcd.tlsSecret | default (printf "%s-etcd" (include "ebb.name" .)) }}
{{- else if include "ebb.hasEtcd" . -}}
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
