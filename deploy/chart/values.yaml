image:
  repository: ebb # where you pushed the image of deploy/Dockerfile
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: []

# All carry traffic, and one leads.
replicas: 2

# Where Services and Functions are watched. Each must exist, and gets a Role.
namespaces: [default]
# Watch them everywhere instead, under a ClusterRole.
allNamespaces: false
# Or instead in the namespaces with these labels, as they come and go, such as env=preview.
namespaceSelector: ""
# With namespaceSelector or fission.tenants, ebb gets its rights in the whole cluster. If this is false,
# bind the ClusterRole ebb.NAMESPACE.RELEASE.followed to its service account in each namespace yourself.
grantEverywhere: true

# A Secret with the key apiToken, and if they are needed etcdPassword and yuanrongToken. If empty, the
# chart makes a token and keeps it. GitOps tools render without the cluster, so they need this.
existingSecret: ""

# Put the workloads behind Services that are labelled ebb/sleep=true to sleep, and wake them.
services:
  enabled: false
  ports: {first: 20000, last: 29999} # each port of a managed Service takes one
  proxyLag: 5s # how long kube-proxy and ingress controllers may take to follow an EndpointSlice

# Without functions, ebb needs no CRD (install with --skip-crds), no gateway and no right to Secrets.
functions: {enabled: true}

# Take defaults for the ebb/… annotations from each namespace's own. services.enabled does so too.
namespaceDefaults: false

# HTML to show browsers during a wake, in place of ebb's own page: --set-file waitingPage=page.html
waitingPage: ""

# Log each request and each relayed connection.
accessLog: false

gateway:
  enabled: true
  domain: "" # adds routing by host, as NAME--NAMESPACE.DOMAIN
  url: "" # where clients reach it; if empty, the Ingress's host or else the Service
  behindProxy: false # believe X-Forwarded-*; set it only if nothing but a proxy can reach the gateway
  viaService: false # for a mesh
  idleTimeout: 75s # for clients' connections; set it above a load balancer's own, such as GKE's 600s
  service: {type: ClusterIP, annotations: {}}
  ingress:
    enabled: false
    className: ""
    annotations: {}
    host: "" # for routing by path; the domain gets a rule of its own
    tlsSecret: ""

# Serve Fission's container functions, and pass calls about the other types on to its executor.
# Install the release in Fission's namespace; docs/guides/fission.md has the steps.
fission:
  beside: false
  tenants: false # serve the namespaces of its tenants too, as its tenancy.mode dynamic and cluster need
  authSecret: fission-internal-auth # v1.22 and older have none, and sign nothing
  executorAccount: fission-executor

leases:
  enabled: false
  term: 5m
  # What a lease may hold besides Functions, each as its plural and group: [namespaces, secrets, deployments.apps].
  # Whoever may label such an object can then have it deleted.
  kinds: []
  clusterKinds: [] # the same for kinds that belong to no namespace; namespaces and persistentvolumes may stand in either list
  # kubernetes or etcd. If empty it is kubernetes, unless this release has its leases in etcd, or has none yet and names an etcd below.
  store: ""
  prefix: /ebb
  etcd:
    standBy: false # run the chart's etcd although the store is kubernetes, to migrate to it
    endpoints: [] # an existing etcd; if empty, the chart runs one
    user: ""
    # A Secret with ca.crt, tls.crt and tls.key. For the chart's own etcd the certificate must serve as
    # client and as RELEASE-etcd.NAMESPACE.svc; if empty, the chart makes one and keeps it.
    tlsSecret: ""
    clientCertificate: true # false if that Secret has ca.crt alone
    image: registry.k8s.io/etcd:3.6.5-0
    storage: {size: 4Gi, className: ""}
    quotaMiB: 2048 # past it etcd refuses writes; defragmenting needs as much room again
    resources:
      requests: {cpu: 50m, memory: 128Mi}
  yuanrongFrontend: ""
  pats: false

# More of ebb's variables, in a container's form: [{name: EBB_START_ASLEEP, value: "true"}]
env: []

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
# Leave the pods' user id to the cluster. Helm finds OpenShift by itself, if it can reach the cluster.
openShift: false

disruptionBudget: {enabled: true, maxUnavailable: 1}

networkPolicy:
  enabled: false
  # The peers that may reach each port, as in a NetworkPolicy's `from`. An empty list lets all in.
  # The command line reaches the API from the API server's address.
  gateway: []
  services: []
  api: []
  metrics: []

# These two need the Prometheus operator's CRDs.
serviceMonitor: {enabled: false, labels: {}}
alerts: {enabled: false, labels: {}}

# A ConfigMap with a dashboard of the metrics, for Grafana's sidecar to load. By default it is in ebb's own
# namespace, and has the label grafana_dashboard: "1".
grafanaDashboard: {enabled: false, namespace: "", labels: {}}
