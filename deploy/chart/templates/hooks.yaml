{{- /* A Job that runs `ebb unmanage` with `flags`. `scope` lists the flags that say where. */}}
{{- define "ebb.giveBack" -}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "ebb.name" .root }}-{{ .hook }}
  annotations: {{- include "ebb.hook" (dict "hook" .hook "weight" 1) | nindent 4 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {app.kubernetes.io/name: ebb-hook, app.kubernetes.io/instance: {{ quote .root.Release.Name }}}
      # A mesh's sidecar would keep the Job from ending.
      annotations: {sidecar.istio.io/inject: "false", linkerd.io/inject: disabled}
    spec:
      {{- include "ebb.podPlacement" .root | nindent 6 }}
      serviceAccountName: {{ .account }}
      restartPolicy: Never
      containers:
        - name: ebb
          {{- include "ebb.image" .root | nindent 10 }}
          args:
            - unmanage
            - --proxy-lag={{ (.root.Values.services).proxyLag | default "5s" }}
            {{- range concat .scope (.flags | default (list "--all")) }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson .root.Values.resources }}
          securityContext: {{- include "ebb.containerSecurity" .root | nindent 12 }}
{{- end }}

{{- define "ebb.hook" -}}
helm.sh/hook: {{ .hook }}
helm.sh/hook-weight: {{ quote .weight }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- $name := include "ebb.name" . }}
{{- $named := include "ebb.named" . | fromJsonArray }}
{{- $follows := include "ebb.follows" . }}
{{- $claimed := printf "--managed-by=%s" (include "ebb.installation" .) }}
{{- $scope := list }}
{{- if .Values.allNamespaces }}{{ $scope = append $scope "--all-namespaces" }}{{ end }}
{{- with $named }}{{ $scope = append $scope (printf "--namespace=%s" (join "," .)) }}{{ end }}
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
  {{- $leaving := compact (splitList "," ($before.EBB_NAMESPACE | default "")) }}
  {{- if $stays }}
    {{- range ternary $leaving $named .Values.allNamespaces }}{{ $leaving = without $leaving . }}{{ end }}
  {{- end }}
  {{- /* A namespace that has been deleted has taken ebb's role with it. */}}
  {{- range $leaving }}
    {{- if not (lookup "rbac.authorization.k8s.io/v1" "Role" . (include "ebb.outsideName" $)) }}{{ $leaving = without $leaving . }}{{ end }}
  {{- end }}
  {{- $where := list }}
  {{- with $leaving }}{{ $where = append $where (printf "--namespace=%s" (join "," .)) }}{{ end }}
  {{- if and $before.EBB_ALL_NAMESPACES (not (and $stays .Values.allNamespaces)) }}
    {{- $where = list "--all-namespaces" }}
  {{- /* An ebb that still follows namespaces gives back those that it has claimed by itself. */}}
  {{- else if and (or $before.EBB_NAMESPACE_SELECTOR $before.EBB_FISSION_TENANTS) (not $before.EBB_ALL_NAMESPACES) (not (and $stays $follows)) }}
    {{- $where = append $where $claimed }}
  {{- end }}
  {{- if $where }}
    {{- if $stays }}
      {{- $kept := .Values.namespaceSelector | default (printf "kubernetes.io/metadata.name in (%s)" (join "," $named)) }}
      {{- $where = append $where (printf "--except=%s" (ternary "kubernetes.io/metadata.name" $kept .Values.allNamespaces)) }}
    {{- end }}
{{ include "ebb.giveBack" (dict "root" . "hook" "pre-upgrade" "account" $name "scope" $where) }}
  {{- end }}
  {{- if and (include "ebb.functions" .) (not (.Values.services).enabled) }}
{{ include "ebb.giveBack" (dict "root" . "hook" "post-upgrade" "account" $name "scope" $scope "flags" (list "--function-services")) }}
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
{{- $account := printf "%s-post-delete" $name }}
{{- $annotations := include "ebb.hook" (dict "hook" "post-delete" "weight" 0) | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $account }}, annotations: {{ toJson $annotations }}}
{{- with .Values.namespaceSelector }}{{ $flags = append $flags (printf "--namespace-selector=%s" .) }}{{ end }}
{{- if $follows }}{{ $rules = append $rules (include "ebb.followingRules" .) }}{{ end }}
{{- range ternary (list "") $named (or .Values.allNamespaces (not (empty $follows))) }}
{{- include "ebb.grant" (dict "root" $ "namespace" . "name" (printf "%s.post-delete" (include "ebb.outsideName" $)) "rules" (join "\n" $rules) "account" $account "annotations" $annotations) }}
{{- end }}
{{ include "ebb.giveBack" (dict "root" . "hook" "post-delete" "account" $account "scope" $scope "flags" $flags) }}
{{- end }}
