{{- $name := include "ebb.name" . }}
{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "ebb.selector" . | nindent 4 }}
  # Leases' own tokens are derived from it, and leases outlive the release.
  annotations: {helm.sh/resource-policy: keep}
data:
  apiToken: {{ $kept.apiToken | default (randAlphaNum 48 | b64enc) }}
{{- end }}
{{- if and (include "ebb.ownEtcd" .) (not .Values.leases.etcd.tlsSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-etcd
  labels: {{- include "ebb.etcdSelector" . | nindent 4 }}
type: kubernetes.io/tls
{{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-etcd" $name)).data }}
data: {{ toJson . }}
{{- else }}
{{- /* The authority's key is thrown away, so this is the only certificate that etcd will ever accept. */}}
{{- $authority := genCA "ebb-etcd" 3650 }}
{{- $certificate := genSignedCert "ebb" nil (list (include "ebb.etcdHost" .)) 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
