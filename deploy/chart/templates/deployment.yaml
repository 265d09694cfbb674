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
      annotations: {{ toJson .Values.podAnnotations }}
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
      {{- with include "ebb.etcdSecret" . }}
          volumeMounts: [{name: etcd, mountPath: /etcd, readOnly: true}]
      volumes: [{name: etcd, secret: {secretName: {{ quote . }}, defaultMode: 0440}}]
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
