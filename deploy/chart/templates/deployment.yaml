apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "ebb.name" . }}
  labels: {{- include "ebb.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels: {{- include "ebb.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ebb.selector" . | nindent 8 }}
      {{- /* ebb reads the page at its start, so a new one must replace the pods. */}}
      {{- $ofPage := ternary dict (dict "checksum/waiting-page" (sha256sum (toString .Values.waitingPage))) (empty .Values.waitingPage) }}
      annotations: {{ merge $ofPage .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "ebb.name" . }}
      {{- include "ebb.podPlacement" . | nindent 6 }}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "ebb.selector" . | nindent 14 }}
      containers:
        - name: ebb
          {{- include "ebb.image" . | nindent 10 }}
          args: [serve]
          env: {{- include "ebb.variables" . | trim | nindent 12 }}
          ports:
            - {name: api, containerPort: 8888}
            - {name: metrics, containerPort: 8080}
            - {name: gateway, containerPort: 8000}
          # Services go on sending it connections for a moment.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          # The core shares its thread with this route, so a stalled one fails it.
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            periodSeconds: 1
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "ebb.containerSecurity" . | nindent 12 }}
      {{- if or (include "ebb.etcdSecret" .) .Values.waitingPage }}
          volumeMounts:
        {{- if include "ebb.etcdSecret" . }}
            - {name: etcd, mountPath: /etcd, readOnly: true}
        {{- end }}
        {{- if .Values.waitingPage }}
            - {name: page, mountPath: /page, readOnly: true}
        {{- end }}
      volumes:
        {{- with include "ebb.etcdSecret" . }}
        - {name: etcd, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- if .Values.waitingPage }}
        - {name: page, configMap: {name: {{ include "ebb.name" . }}-page}}
        {{- end }}
      {{- end }}
{{- with .Values.waitingPage }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "ebb.name" $ }}-page
  labels: {{- include "ebb.selector" $ | nindent 4 }}
data: {index.html: {{ toJson . }}}
{{- end }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ebb.name" . }}
  labels: {{- include "ebb.selector" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ebb.selector" . | nindent 6 }}
{{- end }}
