{{- if .Values.fission.beside }}
{{- $policy := include "ebb.outsideName" . }}
# Fission's own Service for it is pointed at ebb.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ebb.name" . }}-stock-executor
  labels: {{- include "ebb.selector" . | nindent 4 }}
spec:
  selector: {svc: executor}
  ports: [{port: 80, targetPort: 8888}]
---
# Fission's executor cannot be told to leave container functions alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [services]}
      - {apiGroups: [apps], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [deployments, deployments/scale]}
      - {apiGroups: [autoscaling], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [horizontalpodautoscalers]}
  matchConditions:
    - name: stock-executor
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ .Values.fission.executorAccount }}"
  validations:
    # By name, since a request to scale has no labels.
    - expression: '!(object == null ? oldObject : object).metadata.name.startsWith("container-")'
      message: ebb runs the container functions of this cluster
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
