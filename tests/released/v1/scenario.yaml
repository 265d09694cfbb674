version: 1
seed: 21
duration: 16m 8s
ebb:
  namespaces:
  - default
  - team
  apiRate: 200
  apiBurst: 500
  leases: true
  silenceGrace: 2m
  yuanrong: true
  azPrefix: az1
  pats: true
world:
  podStart: 2s
  images:
    "app:1":
      listensAfter: 300ms
    broken:
      fails: imagePull
    slow:
      start: 2m 30s
  routers: 2
  endpointSlices: true
  jitter: true
  pageSize: 2
manifests:
- kind: Secret
  metadata:
    name: db
- kind: Function
  metadata:
    name: a
    namespace: default
    annotations:
      ebb/expose: "true"
  spec:
    InvokeStrategy:
      ExecutionStrategy:
        ExecutorType: container
        MaxScale: 2
        MinScale: 0
    functionTimeout: 1
    idletimeout: 0
    podspec:
      containers:
      - image: broken
        name: app
        ports:
        - containerPort: 80
- kind: Function
  metadata:
    name: b
    namespace: default
    annotations:
      ebb/expose: "true"
    finalizers:
    - fission.io/function-cleanup
  spec:
    InvokeStrategy:
      ExecutionStrategy:
        ExecutorType: container
        MaxScale: 6
        MinScale: 0
    functionTimeout: 60
    idletimeout: 30
    podspec:
      containers:
      - image: app:2
        name: app
        ports:
        - containerPort: 80
- kind: Function
  metadata:
    name: raced
    annotations:
      ebb/expose: "true"
  spec:
    InvokeStrategy:
      ExecutionStrategy:
        ExecutorType: container
        MaxScale: 4
        MinScale: 1
    idletimeout: 70
    podspec:
      containers:
      - image: app:1
        ports:
        - containerPort: 80
steps:
- at: 1s
  call:
    function: raced
- at: 5s
  etcd:
    fault: silentWatch
    for: 10s
- at: 5s
  instance:
    subnet: raced
    for: 1s
    listedAfter: 1m 40s
- at: 6s
  event:
    type: DelLease
    id: raced
- at: 7s
  hold:
    lease: raced
    for: 1s
- at: 8s 994ms
  patch:
    name: b
    merge:
      metadata:
        labels:
          ebb/lease: z
- at: 13s 655ms
  compact: 2s 534ms
- at: 20s
  instance:
    subnet: raced
    for: 1s
    listedAfter: 1m 40s
- at: 22s 470ms
  request:
    function: a
    lasting: 3s
- at: 45s
  call:
    function: raced
- at: 56s 104ms
  image:
    name: app:2
    fails: imagePull
- at: 1m 2s 531ms
  image:
    name: app:2
    fails: imagePull
- at: 1m 10s 793ms
  cutClients: 2s 752ms
- at: 1m 13s 43ms
  stallWatch:
    for: 29s 940ms
- at: 1m 17s 275ms
  instance:
    subnet: s2
    for: 6m 42s 357ms
    listedAfter: 3m 32s 662ms
    narrowsAfter: 30s
    finalStatus: 8
- at: 1m 28s 19ms
  instance:
    subnet: s2
    for: 9m 47s 995ms
    listedAfter: 3m 27s 536ms
    finalStatus: 8
- at: 1m 31s 524ms
  image:
    name: app:2
    fails: imagePull
- at: 1m 31s 902ms
  every: 1m 10s
  random: true
  gateway:
    function: a
- at: 1m 45s 572ms
  event:
    type: Other
    id: j1
    skew: -300
- at: 1m 49s 981ms
  killPod: b
- at: 1m 53s 363ms
  hold:
    lease: z
    term: 2m
    for: 2m 9s 200ms
    ends: true
- at: 1m 54s 500ms
  stallWatch:
    kind: Pod
    for: 7s 327ms
- at: 1m 55s 7ms
  tap: raced
- at: 2m 6s 475ms
  compact: 6s 90ms
- at: 2m 9s 178ms
  etcd:
    fault: outage
    for: 4s 365ms
    percent: 50
- at: 2m 18s 275ms
  patch:
    name: b
    merge:
      metadata:
        labels:
          ebb/lease: "y"
- at: 2m 19s 686ms
  hold:
    lease: z
    term: 30s
    for: 4m 54s 111ms
- at: 2m 30s 379ms
  hold:
    lease: z
    term: 3s
    for: 24s 509ms
- at: 2m 38s 683ms
  hold:
    lease: "y"
    term: 3s
    for: 1s 854ms
- at: 2m 41s 268ms
  clockJump: 3600
- at: 2m 57s 76ms
  stallOperator:
    for: 14m 51s 225ms
- at: 3m 10s 633ms
  every: 5s
  random: true
  gateway:
    function: b
- at: 3m 14s 126ms
  frontend:
    for: 1m 29s 837ms
- at: 3m 21s 195ms
  manager: 5m 26s 905ms
- at: 3m 22s 368ms
  job:
    id: z
    for: 14m 29s 707ms
    skew: -400
- at: 3m 29s 546ms
  hold:
    lease: x
    term: 3s
    for: 17s 383ms
- at: 3m 37s 956ms
  event:
    type: Other
    id: j2
    skew: -300
- at: 4m 294ms
  patch:
    name: a
    merge:
      metadata:
        labels:
          ebb/lease: "y"
- at: 4m 1s 141ms
  crash:
    down: 155ms
- at: 4m 3s 84ms
  hold:
    lease: z
    term: 30s
    for: 1m 25s 212ms
- at: 4m 3s 585ms
  patch:
    name: b
    merge:
      metadata:
        labels:
          ebb/lease: "y"
- at: 4m 21s 82ms
  killPod: a
- at: 4m 29s 112ms
  hold:
    lease: "y"
    term: 3s
    for: 775ms
- at: 4m 34s 40ms
  instance:
    subnet: s1
    for: 3s 624ms
- at: 5m 9s 91ms
  hold:
    lease: z
    term: 3s
    for: 38s 579ms
- at: 5m 10s 790ms
  instance:
    subnet: s2
    for: 13s 441ms
- at: 5m 19s 323ms
  patch:
    name: a
    merge:
      metadata:
        labels:
          ebb/lease: z
- at: 5m 19s 500ms
  api:
    fault: lateWrite
    for: 600ms
    only: patch pats
- at: 5m 19s 500ms
  crash:
    down: 100ms
    afterWrites: 1
- at: 5m 20s 12ms
  instance:
    subnet: raced
    for: 1s
    listedAfter: 1m 40s
- at: 5m 23s 910ms
  stallWatch:
    kind: Deployment
    for: 24s 684ms
- at: 5m 43s 509ms
  hold:
    lease: x
    term: 2m
    for: 2m 41s 42ms
- at: 5m 43s 869ms
  every: 9s
  crash:
    down: 2s 84ms
- at: 5m 55s 833ms
  image:
    name: app:2
    fails: crashLoop
- at: 5m 56s 614ms
  crash:
    down: 468ms
- at: 6m 12s 618ms
  stallWatch:
    kind: Pat
    for: 7m 29s 501ms
- at: 6m 13s 511ms
  api:
    fault: delay
    for: 24s 293ms
    percent: 50
- at: 6m 20s 532ms
  hold:
    lease: "y"
    term: 2m
    for: 58s 358ms
- at: 6m 32s 75ms
  instance:
    subnet: s1
    for: 4m 52s 982ms
    listedAfter: 19s 343ms
    narrowsAfter: 30s
    finalStatus: 8
- at: 6m 34s 976ms
  image:
    name: app:2
    fails: crashLoop
- at: 6m 36s 738ms
  delete:
    kind: Pat
    name: pat-s2-e3b0c442
- at: 6m 39s 366ms
  restart: 1s
- at: 6m 45s 956ms
  delete:
    kind: Pat
    name: pat-s2-e3b0c442
    lingers: 20s
- at: 6m 49s 626ms
  compact: 6s 356ms
- at: 6m 50s 84ms
  api:
    fault: conflict
    for: 23s 275ms
- at: 6m 57s 74ms
  image:
    name: app:2
- at: 7m 15s 703ms
  instance:
    subnet: s1
    for: 19s 743ms
    role: other
- at: 7m 17s 208ms
  stallOperator:
    for: 8m 32s 747ms
    but: 1
- at: 7m 41s 714ms
  rival: 2m 33s 873ms
- at: 7m 43s 539ms
  job:
    id: j1
    for: 10m 54s 696ms
- at: 7m 43s 915ms
  scale:
    function: b
    replicas: 4
- at: 8m 9s 889ms
  manager: 2m 42s 185ms
- at: 8m 14s 397ms
  pause: 3s 770ms
- at: 9m 34s 100ms
  event:
    type: DelLease
    id: j1
- at: 9m 53s 892ms
  compact: 2s 780ms
- at: 11m 28s 282ms
  frontend:
    for: 3m 1s 211ms
    hangs: true
- at: 11m 29s 126ms
  job:
    id: j2
    for: 18m 23s 811ms
    skew: 86400
- at: 11m 46s 561ms
  manager: 11m 27s 904ms
- at: 11m 51s 454ms
  instance:
    subnet: s1
    for: 3m 35s 908ms
    listedAfter: 2m 26s 267ms
    narrowsAfter: 30s
    finalStatus: 8
- at: 12m 11s 171ms
  frontend:
    for: 34s 465ms
- at: 12m 34s 382ms
  delete:
    kind: Pat
    name: pat-s2-e3b0c442
    lingers: 20s
- at: 12m 34s 832ms
  compact: 13s 624ms
- at: 12m 40s 168ms
  instance:
    subnet: s1
    for: 38ms
- at: 12m 59s 260ms
  stallOperator:
    for: 5m 3s 569ms
- at: 13m 1s 793ms
  stallWatch:
    kind: Pat
    for: 3m 17s 821ms
- at: 13m 10s 14ms
  instance:
    subnet: s1
    for: 11m 1s 356ms
    listedAfter: 3m 52s 510ms
    narrowsAfter: 30s
    finalStatus: -1
- at: 13m 15s 629ms
  instance:
    subnet: s2
    for: 19s 417ms
    role: other
- at: 13m 40s 260ms
  stallWatch:
    kind: Pat
    for: 5m 37s 577ms
- at: 13m 49s 593ms
  job:
    id: z
    for: 8m 15s 498ms
    ends: true
- at: 14m 41s 16ms
  job:
    id: j3
    for: 12m 36s 887ms
    skew: -400
- at: 15m 43s 48ms
  compact: 10s 390ms
