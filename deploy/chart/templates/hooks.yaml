{{- $name := include "ebb.name" . }}
{{- $named := include "ebb.named" . | fromJsonArray }}
{{- $follows := include "ebb.follows" . }}
{{- $claimed := printf "--managed-by=%s" (include "ebb.installation" .) }}
{{- $scope := list }}
{{- if .Values.allNamespaces }}{{ $scope = append $scope "--all-namespaces" }}{{ end }}
{{- with $named }}{{ $scope = append $scope (printf "--namespace=%s" (join "," .)) }}{{ end }}
{{- $members := list }}
{{- with .Values.namespaceSelector }}{{ $members = append $members (printf "--namespace-selector=%s" .) }}{{ end }}
{{- if and $follows .Values.fission.tenants }}{{ $members = append $members "--fission-tenants" }}{{ end }}
{{- if and $follows (.Values.services).enabled }}{{ $scope = append $scope $claimed }}{{ end }}

{{- if (.Values.services).enabled }}
{{ include "ebb.giveBack" (dict "root" . "hook" "pre-delete" "account" $name "scope" $scope) }}
{{- end }}

{{- /* An upgrade that takes a namespace away from ebb, or turns Services off, gives them back first. */}}
{{- $before := dict }}
{{- range (lookup "apps/v1" "Deployment" .Release.Namespace $name | dig "spec" "template" "spec" "containers" list) }}
  {{- range .env }}{{ $_ := set $before .name .value }}{{ end }}
{{- end }}
{{- if $before.EBB_SERVICES }}
  {{- $stays := (.Values.services).enabled }}
  {{- $isEverywhere := and $stays .Values.allNamespaces }}
  {{- $hasRights := dig "grantEverywhere" true .Values.AsMap }}
  {{- $followed := and (or $before.EBB_NAMESPACE_SELECTOR $before.EBB_FISSION_TENANTS) (not $before.EBB_ALL_NAMESPACES) }}
  {{- /* An ebb that goes on following namespaces gives back those that it has claimed by itself. */}}
  {{- $dropsClaims := and $followed (not (and $stays $follows)) }}
  {{- if and $followed (not $dropsClaims) (not $hasRights) }}{{ include "ebb.requireBindings" . }}{{ end }}

  {{- $leaving := compact (splitList "," ($before.EBB_NAMESPACE | default "")) }}
  {{- if $stays }}
    {{- range $named }}{{ $leaving = without $leaving . }}{{ end }}
  {{- end }}
  {{- /* A namespace that has been deleted has taken ebb's role with it. */}}
  {{- range $leaving }}
    {{- if not (lookup "rbac.authorization.k8s.io/v1" "Role" . (include "ebb.outsideName" $)) }}{{ $leaving = without $leaving . }}{{ end }}
  {{- end }}
  {{- $where := list }}
  {{- with $leaving }}{{ $where = append $where (printf "--namespace=%s" (join "," .)) }}{{ end }}
  {{- if $before.EBB_ALL_NAMESPACES }}{{ $where = list "--all-namespaces" }}{{ end }}
  {{- if $dropsClaims }}{{ $where = append $where $claimed }}{{ end }}

  {{- if and $where (not $isEverywhere) }}
    {{- $kept := ternary $named list (not (empty (or $before.EBB_ALL_NAMESPACES $dropsClaims))) }}
    {{- if and $stays $hasRights .Values.fission.tenants }}
      {{- range (lookup "fission.io/v1" "FissionTenant" "" "").items }}{{ $kept = append $kept .spec.namespace }}{{ end }}
    {{- end }}
    {{- if and $stays $kept }}
      {{- $where = append $where (printf "--except=kubernetes.io/metadata.name in (%s)" (join "," $kept)) }}
    {{- end }}
    {{- if and $stays $hasRights .Values.namespaceSelector }}
      {{- $where = append $where (printf "--except=%s" .Values.namespaceSelector) }}
    {{- end }}
{{ include "ebb.giveBack" (dict "root" . "hook" "pre-upgrade" "account" $name "scope" $where) }}
  {{- end }}

  {{- /* Until the upgrade has taken its rights away, the old ebb would claim the namespaces again. */}}
  {{- $flags := list }}
  {{- $rules := list }}
  {{- $where = concat $scope $members }}
  {{- if and (include "ebb.functions" .) (not $stays) }}
    {{- $flags = append $flags "--function-services" }}
    {{- $rules = append $rules `- {apiGroups: [""], resources: [services], verbs: [list, delete]}` }}
  {{- end }}
  {{- if $dropsClaims }}
    {{- $where = ternary (append $where $claimed) (list $claimed) (not (empty $flags)) }}
    {{- $flags = append $flags "--withdraw-claims" }}
    {{- $rules = append $rules `- {apiGroups: [""], resources: [namespaces], verbs: [list, patch]}` }}
    {{- $rules = append $rules `- {apiGroups: [""], resources: [services], verbs: [list]}` }}
  {{- end }}
  {{- if $flags }}
{{ include "ebb.hookWithAccount" (dict "root" . "hook" "post-upgrade" "scope" $where "flags" $flags "rules" $rules "isClusterWide" $dropsClaims) }}
  {{- end }}
{{- end }}

{{- /*
This runs once ebb has gone. It gives back what a GitOps tool has labelled again meanwhile, and marks the
Functions. Beside Fission it leaves those alone, because Fission's own executor takes them over.
*/}}
{{- $flags := list }}
{{- $rules := list }}
{{- if (.Values.services).enabled }}
  {{- $flags = append $flags "--all" }}
  {{- $rules = append $rules (include "ebb.serviceRules" .) }}
  {{- if include "ebb.functions" . }}
    {{- $flags = append $flags "--function-services" }}
    {{- $rules = append $rules `- {apiGroups: [""], resources: [services], verbs: [delete]}` }}
  {{- end }}
{{- end }}
{{- if and (include "ebb.functions" .) (not .Values.fission.beside) }}
  {{- $flags = append $flags "--functions" }}
  {{- $rules = append $rules (include "ebb.functionMarkingRules" .) }}
{{- end }}
{{- if $flags }}
{{ include "ebb.hookWithAccount" (dict "root" . "hook" "post-delete" "scope" (concat $scope $members) "flags" $flags "rules" $rules) }}
{{- end }}
