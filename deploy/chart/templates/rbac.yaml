{{- define "ebb.serviceRules" -}}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [patch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies, ingresses], verbs: [list, watch]}
{{- end }}

{{- /* The rules for the kinds that leases may hold: those that belong to no namespace if `isClusterWide`, or else the rest. */}}
{{- define "ebb.heldRules" -}}
{{- $core := list "namespaces" "persistentvolumes" "configmaps" "endpoints" "limitranges" "persistentvolumeclaims" "pods" "replicationcontrollers" "resourcequotas" "secrets" "serviceaccounts" "services" }}
{{- $clusterWide := concat (slice $core 0 2) (.root.Values.leases.clusterKinds | default list) }}
{{- range include "ebb.leaseKinds" .root | fromJsonArray }}
  {{- $parts := splitn "." 2 . }}
  {{- if eq $parts._0 "customresourcedefinitions" }}{{ fail "leases.kinds: no lease holds a CRD" }}{{ end }}
  {{- if not (or $parts._1 (has . $core)) }}
    {{- fail (printf "leases.kinds: write %s as its plural and its group, as in deployments.apps" .) }}
  {{- end }}
  {{- if eq $.isClusterWide (has . $clusterWide) }}
- {apiGroups: [{{ quote ($parts._1 | default "") }}], resources: [{{ $parts._0 }}], verbs: [list, watch, delete]}
  {{- end }}
{{- end }}
{{- end }}

{{- define "ebb.rules" -}}
- {apiGroups: [""], resources: [events], verbs: [create, list]}
{{- include "ebb.heldRules" (dict "root" . "isClusterWide" false) }}
{{- if (.Values.services).enabled }}
{{ include "ebb.serviceRules" . }}
{{- end }}
{{- if include "ebb.functions" . }}
- {apiGroups: [fission.io], resources: [functions], verbs: [get, list, watch{{ if not .Values.fission.beside }}, patch{{ end }}{{ if .Values.leases.enabled }}, delete{{ end }}]}
- {apiGroups: [fission.io], resources: [functions/status], verbs: [patch]}
# OpenShift asks for this of whoever creates an object that blocks its owner's deletion.
- {apiGroups: [fission.io], resources: [functions/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [apps], resources: [deployments/scale], verbs: [patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
# ebb asks for their metadata alone, but RBAC cannot say so.
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch]}
{{- end }}
{{- end }}

{{- /* What it takes to see namespaces join and leave, and to claim those whose Services ebb manages. */}}
{{- define "ebb.followingRules" -}}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch{{ if (.Values.services).enabled }}, patch{{ end }}]}
{{- if .Values.fission.tenants }}
- {apiGroups: [fission.io], resources: [fissiontenants], verbs: [list, watch]}
{{- end }}
{{- end }}

{{- /* What `ebb unmanage --functions` needs. */}}
{{- define "ebb.functionMarkingRules" -}}
- {apiGroups: [fission.io], resources: [functions], verbs: [list]}
- {apiGroups: [fission.io], resources: [functions/status], verbs: [patch]}
- {apiGroups: [""], resources: [services], verbs: [list]}
{{- end }}

{{- /* A role and, unless it is `unbound`, its binding. With no namespace they are the cluster's. */}}
{{- define "ebb.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {name: {{ .name }}{{ with .namespace }}, namespace: {{ quote . }}{{ end }}{{ with .annotations }}, annotations: {{ toJson . }}{{ end }}}
rules: {{- .rules | nindent 2 }}
{{- if not .unbound }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: {{ .name }}{{ with .namespace }}, namespace: {{ quote . }}{{ end }}{{ with .annotations }}, annotations: {{ toJson . }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects: [{kind: ServiceAccount, name: {{ .account | default (include "ebb.name" .root) }}, namespace: {{ quote .root.Release.Namespace }}}]
{{- end }}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "ebb.name" . }}
  labels: {{- include "ebb.selector" . | nindent 4 }}
{{- $follows := include "ebb.follows" . }}
{{- $named := include "ebb.named" . | fromJsonArray }}
{{- range ternary (list "") $named .Values.allNamespaces }}
{{- include "ebb.grant" (dict "root" $ "namespace" . "name" (include "ebb.outsideName" $) "rules" (include "ebb.rules" $)) }}
{{- end }}
{{- if $follows }}
{{- $unbound := not (dig "grantEverywhere" true .Values.AsMap) }}
{{- include "ebb.grant" (dict "root" . "name" (printf "%s.followed" (include "ebb.outsideName" .)) "rules" (include "ebb.rules" .) "unbound" $unbound) }}
{{- include "ebb.grant" (dict "root" . "name" (printf "%s.namespaces" (include "ebb.outsideName" .)) "rules" (include "ebb.followingRules" .)) }}
{{- end }}
{{- $election := "- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, patch]}" }}
{{- include "ebb.grant" (dict "root" . "namespace" .Release.Namespace "name" (printf "%s.election" (include "ebb.name" .)) "rules" $election) }}
{{- if and (or (.Values.services).enabled .Values.namespaceDefaults) (not $follows) }}
{{- $rules := printf "- {apiGroups: [\"\"], resources: [namespaces], resourceNames: %s, verbs: [list, watch]}" (toJson $named) }}
{{- include "ebb.grant" (dict "root" . "name" (printf "%s.defaults" (include "ebb.outsideName" .)) "rules" $rules) }}
{{- end }}
{{- if .Values.leases.enabled }}
{{- /* A release on etcd has these too, for `ebb lease migrate`. */}}
{{- $rules := printf "- {apiGroups: [\"\"], resources: [configmaps], verbs: [create]}\n- {apiGroups: [\"\"], resources: [configmaps], resourceNames: [%s], verbs: [get, patch]}" (include "ebb.leaseStoreName" .) }}
{{- include "ebb.grant" (dict "root" . "namespace" .Release.Namespace "name" (printf "%s.leases" (include "ebb.name" .)) "rules" $rules) }}
{{- end }}
{{- with include "ebb.heldRules" (dict "root" . "isClusterWide" true) | trim }}
{{- /* The Events about such objects belong in the namespace called default. */}}
{{- $rules := printf "%s\n- {apiGroups: [\"\"], resources: [events], verbs: [create]}" . }}
{{- include "ebb.grant" (dict "root" $ "name" (printf "%s.held" (include "ebb.outsideName" $)) "rules" $rules) }}
{{- end }}
{{- if .Values.leases.pats }}
{{- $rules := "- {apiGroups: [patservice.cap.io], resources: [pats], verbs: [get, list, watch, create, patch, delete]}" }}
{{- include "ebb.grant" (dict "root" . "name" (printf "%s.pats" (include "ebb.outsideName" .)) "rules" $rules) }}
{{- end }}
