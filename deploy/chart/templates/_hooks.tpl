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

{{- /* The same Job with a service account of its own, which has `rules` wherever ebb serves. */}}
{{- define "ebb.hookWithAccount" -}}
{{- $account := printf "%s-%s" (include "ebb.name" .root) .hook }}
{{- $annotations := include "ebb.hook" (dict "hook" .hook "weight" 0) | fromYaml }}
{{- $follows := include "ebb.follows" .root }}
{{- $rules := ternary .rules (append .rules (include "ebb.followingRules" .root)) (empty $follows) }}
{{- $isClusterWide := or .root.Values.allNamespaces $follows .isClusterWide }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $account }}, annotations: {{ toJson $annotations }}}
{{- range ternary (include "ebb.named" .root | fromJsonArray) (list "") (empty $isClusterWide) }}
{{- include "ebb.grant" (dict "root" $.root "namespace" . "name" (printf "%s.%s" (include "ebb.outsideName" $.root) $.hook) "rules" (join "\n" $rules) "account" $account "annotations" $annotations) }}
{{- end }}
{{ include "ebb.giveBack" (merge (dict "account" $account) .) }}
{{- end }}

{{- /* Without its rights in a namespace that it has claimed, ebb could neither wake the workloads there nor give them back. */}}
{{- define "ebb.requireBindings" -}}
{{- $role := printf "%s.followed" (include "ebb.outsideName" .) }}
{{- if lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" $role }}
{{- range (lookup "v1" "Namespace" "" "").items }}
  {{- if eq (dig "metadata" "annotations" "ebb/managed-by" "" .) (include "ebb.installation" $) }}
    {{- $roles := list }}
    {{- range (lookup "rbac.authorization.k8s.io/v1" "RoleBinding" .metadata.name "").items }}{{ $roles = append $roles .roleRef.name }}{{ end }}
    {{- if not (has $role $roles) }}
      {{- fail (printf "before grantEverywhere=false, bind the ClusterRole %s in the namespace %s, whose Services ebb manages" $role .metadata.name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
