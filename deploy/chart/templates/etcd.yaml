{{- if include "ebb.ownEtcd" . }}
{{- $name := printf "%s-etcd" (include "ebb.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "ebb.etcdSelector" . | nindent 4 }}
spec:
  selector: {{- include "ebb.etcdSelector" . | nindent 4 }}
  ports: [{name: client, port: 2379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "ebb.etcdSelector" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "ebb.etcdSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ebb.etcdSelector" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # etcd would read a Service's ETCD_… variables as flags.
      enableServiceLinks: false
      securityContext: {{- include "ebb.podSecurity" . | nindent 8 }}
      imagePullSecrets: [{{ range .Values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: etcd
          image: {{ quote .Values.leases.etcd.image }}
          command: [etcd]
          args:
            - --data-dir=/data/etcd
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://{{ include "ebb.etcdHost" . }}:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --client-cert-auth
            - --trusted-ca-file=/tls/ca.crt
            - --cert-file=/tls/tls.crt
            - --key-file=/tls/tls.key
            # ebb writes once a second, and reads no history.
            - --auto-compaction-retention=10m
            - --quota-backend-bytes={{ .Values.leases.etcd.quotaMiB | default 2048 | mul 1048576 }}
          readinessProbe:
            # A full etcd stays in its Service, so that ebb can name the cause.
            httpGet: {path: "/health?exclude=NOSPACE", port: 2381}
            periodSeconds: 2
          resources: {{ toJson .Values.leases.etcd.resources }}
          securityContext: {{- include "ebb.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes: [{name: tls, secret: {secretName: {{ include "ebb.etcdSecret" . | quote }}, defaultMode: 0440}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.leases.etcd.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.leases.etcd.storage.size }}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "ebb.etcdSelector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ebb.etcdSelector" . | nindent 6 }}
  ingress:
    - ports: [{port: 2379}]
      from:
        - podSelector:
            matchLabels: {{- include "ebb.selector" . | nindent 14 }}
{{- end }}
