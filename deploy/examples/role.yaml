# All that ebb needs in each namespace that it watches. Bind it to ebb's service account.
# For a namespace's defaults, it also needs list and watch on namespaces, which only a ClusterRole can grant.
# For each --lease-kind, add list, watch and delete.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ebb
rules:
  - {apiGroups: [fission.io], resources: [functions], verbs: [get, list, watch, patch, delete]} # patch: for Fission's finalizer; delete: for leases
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments/scale], verbs: [patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # ebb asks for their metadata alone, but RBAC cannot say so.
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch]}
  # ebb does without these if it must, and `ebb doctor` says at what cost.
  - {apiGroups: [""], resources: [pods], verbs: [patch, delete]}
  - {apiGroups: [fission.io], resources: [functions/finalizers], verbs: [update]}
  - {apiGroups: [fission.io], resources: [functions/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  # For --services. With --no-functions, the chart shows what else may go.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [statefulsets/scale], verbs: [patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies, ingresses], verbs: [list, watch]}
  # For --lease-store kubernetes, along with the last rule, and only in the namespace of that store.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [ebb-leases], verbs: [get, patch]}
  # For --leader-elect, and only in the namespace of its Lease.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, patch]}
