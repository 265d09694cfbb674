# What `ebb serve --pats` needs. Bind it to ebb's service account with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ebb-pats
rules:
  - {apiGroups: [patservice.cap.io], resources: [pats], verbs: [get, list, watch, create, patch, delete]}
