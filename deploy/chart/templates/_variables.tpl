{{/* Every setting is a variable, so that `ebb doctor` in the pod has them too. */}}
{{- define "ebb.variables" -}}
{{- $leases := .Values.leases }}
{{- $all := dict "EBB_LISTEN" "[::]:8888" "EBB_METRICS_LISTEN" "[::]:8080" "EBB_LOG_FORMAT" "json" }}
{{- /* Even one replica has company during an upgrade. */}}
{{- $_ := merge $all (dict "EBB_LEADER_ELECT" true "EBB_LEADER_LEASE" (include "ebb.installation" .)) }}
{{- if .Values.fission.beside }}
  {{- $stock := printf "http://%s-stock-executor.%s" (include "ebb.name" .) .Release.Namespace }}
  {{- $_ := merge (unset $all "EBB_LISTEN") (dict "EBB_EXECUTOR_PORT" 8888 "EBB_FORWARD_TO" $stock) }}
{{- else }}
  {{- /* No Fission router holds its addresses. */}}
  {{- $_ := set $all "EBB_ROUTER_ADDRESS_TTL" "0s" }}
{{- end }}
{{- if and .Values.allNamespaces .Values.namespaceSelector }}
  {{- fail "allNamespaces and namespaceSelector exclude each other" }}
{{- end }}
{{- $_ := merge $all (dict "EBB_ALL_NAMESPACES" .Values.allNamespaces "EBB_NAMESPACE" (include "ebb.named" . | fromJsonArray | join ",")) }}
{{- $_ := merge $all (dict "EBB_NAMESPACE_SELECTOR" .Values.namespaceSelector "EBB_FISSION_TENANTS" .Values.fission.tenants) }}
{{- $_ := merge $all (dict "EBB_NO_FUNCTIONS" (not (include "ebb.functions" .)) "EBB_ACCESS_LOG" .Values.accessLog) }}
{{- $_ := merge $all (dict "EBB_NAMESPACE_DEFAULTS" .Values.namespaceDefaults "EBB_WAITING_PAGE" (and .Values.waitingPage "/page/index.html")) }}
{{- if (.Values.services).enabled }}
  {{- $_ := merge $all (dict "EBB_SERVICES" true "EBB_SERVICE_PORTS" (include "ebb.servicePorts" .) "EBB_PROXY_LAG" .Values.services.proxyLag) }}
{{- else if not (or (include "ebb.functions" .) $leases.enabled) }}
  {{- fail "without functions.enabled, ebb needs services.enabled or leases.enabled" }}
{{- end }}
{{- with .Values.gateway }}
  {{- if and .enabled (include "ebb.functions" $) }}
    {{- $_ := merge $all (dict "EBB_GATEWAY_LISTEN" "[::]:8000" "EBB_GATEWAY_URL" (include "ebb.gatewayUrl" $) "EBB_GATEWAY_DOMAIN" .domain) }}
    {{- $_ := merge $all (dict "EBB_GATEWAY_BEHIND_PROXY" .behindProxy "EBB_GATEWAY_VIA_SERVICE" .viaService "EBB_GATEWAY_IDLE_TIMEOUT" .idleTimeout) }}
  {{- end }}
{{- end }}
{{- if and (or $leases.pats $leases.yuanrongFrontend) (not (and $leases.enabled $leases.etcd.endpoints)) }}
  {{- fail "leases.pats and leases.yuanrongFrontend need leases.enabled, and openYuanrong's etcd in leases.etcd.endpoints" }}
{{- end }}
{{- if and (or $leases.pats $leases.yuanrongFrontend) (eq (include "ebb.leaseStore" .) "kubernetes") }}
  {{- fail "leases.pats and leases.yuanrongFrontend need leases.store=etcd" }}
{{- end }}
{{- if $leases.enabled }}
  {{- $name := printf "%s/%s" .Release.Namespace (include "ebb.leaseStoreName" .) }}
  {{- $_ := merge $all (dict "EBB_LEASE_STORE" (include "ebb.leaseStore" .) "EBB_LEASE_STORE_NAME" $name) }}
  {{- $_ := merge $all (dict "EBB_LEASE_TERM" $leases.term "EBB_LEASE_KIND" (include "ebb.leaseKinds" . | fromJsonArray | join ",")) }}
{{- end }}
{{- if include "ebb.hasEtcd" . }}
  {{- $endpoints := join "," $leases.etcd.endpoints | default (printf "https://%s:2379" (include "ebb.etcdHost" .)) }}
  {{- $_ := merge $all (dict "EBB_ETCD" $endpoints "EBB_ETCD_PREFIX" $leases.prefix "EBB_ETCD_USER" $leases.etcd.user) }}
  {{- $_ := merge $all (dict "EBB_YUANRONG_FRONTEND" $leases.yuanrongFrontend "EBB_PATS" $leases.pats) }}
{{- end }}
{{- if include "ebb.etcdSecret" . }}
  {{- $_ := set $all "EBB_ETCD_CA" "/etcd/ca.crt" }}
  {{- if or $leases.etcd.clientCertificate (include "ebb.ownEtcd" .) }}
    {{- $_ := merge $all (dict "EBB_ETCD_CERT" "/etcd/tls.crt" "EBB_ETCD_KEY" "/etcd/tls.key") }}
  {{- end }}
{{- end }}
{{- range .Values.env }}
  {{- $_ := unset $all .name }}
{{- end }}
{{- range $name, $value := $all }}
{{- if $value }}
- {name: {{ $name }}, value: {{ $value | toString | quote }}}
{{- end }}
{{- end }}
- {name: EBB_PEER_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
{{- if (.Values.services).enabled }}
- {name: EBB_SERVICE_IP, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
{{- end }}
{{- range $name, $key := dict "EBB_API_TOKEN" "apiToken" "EBB_ETCD_PASSWORD" "etcdPassword" "EBB_YUANRONG_TOKEN" "yuanrongToken" }}
- name: {{ $name }}
  valueFrom:
    secretKeyRef: {name: {{ include "ebb.secret" $ | quote }}, key: {{ $key }}, optional: {{ ne $key "apiToken" }}}
{{- end }}
{{- if .Values.fission.beside }}
{{- range $name, $key := dict "FISSION_INTERNAL_AUTH_SECRET" "secret" "FISSION_INTERNAL_AUTH_SECRET_OLD" "oldSecret" }}
- name: {{ $name }}
  valueFrom:
    secretKeyRef: {name: {{ quote $.Values.fission.authSecret }}, key: {{ $key }}, optional: true}
{{- end }}
{{- end }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
