# Each is a patch to a spec as Fission's CLI writes it. `container` patches its one container.
plain: {}
sleeper: {idletimeout: 1}
a-name-that-is-long-enough-to-be-cut-short: {}
labelled: {}
two: {InvokeStrategy: {ExecutionStrategy: {MinScale: 2, MaxScale: 5}}}
cpu: {InvokeStrategy: {ExecutionStrategy: {TargetCPUPercent: 60}}}
full-cpu: {InvokeStrategy: {ExecutionStrategy: {TargetCPUPercent: 100}}}
memory:
  InvokeStrategy:
    ExecutionStrategy:
      hpaMetrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]
behaviour: {InvokeStrategy: {ExecutionStrategy: {hpaBehavior: {scaleDown: {stabilizationWindowSeconds: 30}}}}}
resources: {resources: {requests: {cpu: "0.001", memory: 8Mi}, limits: {memory: 128Mi}}}
own-resources: {resources: {requests: {cpu: 1m}}, container: {resources: {requests: {cpu: 2m}}}}
secret: {secrets: [{namespace: NAMESPACE, name: db}]}
both:
  secrets: [{namespace: NAMESPACE, name: db}]
  configmaps: [{namespace: NAMESPACE, name: settings}]
  container: {envFrom: [{prefix: X, secretRef: {name: db}}]}
variables:
  container: {env: [{name: EMPTY, value: ""}, {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}
command: {container: {command: [/function], args: [--flag, a b], workingDir: /}}
port: {container: {env: [{name: PORT, value: "9090"}], ports: [{name: http-env, containerPort: 9090}]}}
probes: {container: {readinessProbe: {httpGet: {port: 8080}}, livenessProbe: {tcpSocket: {port: 8080}}}}
volume: {podspec: {volumes: [{name: work, emptyDir: {}}]}, container: {volumeMounts: [{name: work, mountPath: /work}]}}
init: {podspec: {initContainers: [{name: first, image: "busybox:stable", command: ["true"]}]}}
placed:
  podspec:
    nodeSelector: {kubernetes.io/os: linux}
    tolerations: [{operator: Exists}]
    hostAliases: [{ip: 127.0.0.2, hostnames: [a]}]
guarded:
  podspec: {automountServiceAccountToken: false, securityContext: {runAsUser: 0}}
  container: {securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}}
no-grace: {podspec: {terminationGracePeriodSeconds: 0, imagePullSecrets: null}}
dns: {podspec: {dnsConfig: {options: [{name: ndots, value: "2"}]}}}
spread:
  podspec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]}
