# Workloads as people already run them. Nothing here knows of ebb.
- kind: Deployment
  metadata: {name: nginx}
  spec:
    replicas: 2
    selector: {matchLabels: {app: nginx}}
    template:
      metadata: {labels: {app: nginx}}
      spec:
        terminationGracePeriodSeconds: 7
        volumes: [{name: config, emptyDir: {}}]
        initContainers:
          - name: configure
            image: programs:test
            volumeMounts: [{name: config, mountPath: /config}]
            args:
              - -c
              - |
                echo 'daemon off; master_process off; user root root; pid /tmp/pid; events {}
                http {
                  access_log off; keepalive_time 3s;
                  client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
                  # Outside a location, `return` answers before nginx has applied keepalive_time.
                  server { listen 8080; location / { return 200 web; } }
                  server { listen 8081; location / { return 200 admin; } }
                }' >/config/nginx.conf
        containers:
          - name: nginx
            image: programs:test
            args: [-c, "echo root:x:0:0::/:/bin/sh >>/etc/passwd; echo root:x:0: >/etc/group; exec /usr/sbin/nginx -e stderr -c /config/nginx.conf"]
            volumeMounts: [{name: config, mountPath: /config}]
            ports: [{name: web, containerPort: 8080}, {name: admin, containerPort: 8081}]
            readinessProbe: {httpGet: {port: web}, periodSeconds: 1}
            # Without ebb too, a rollout loses connections unless the pod outlasts the lag of kube-proxy and the Ingress,
            # and the connections that clients have kept to it.
            lifecycle: {preStop: {sleep: {seconds: 5}}}
          - name: sidecar
            image: programs:test
            args: [-c, "trap exit TERM; echo -n sidecar >/tmp/index.html; httpd -f -p 9000 -h /tmp & wait"]
            ports: [{containerPort: 9000}]
- kind: Service
  metadata: {name: nginx}
  spec:
    selector: {app: nginx}
    ports: [{name: http, port: 80, targetPort: web}, {name: admin, port: 81, targetPort: admin}]
- kind: Service
  metadata: {name: sidecar}
  spec:
    selector: {app: nginx}
    ports: [{port: 9000}]
- kind: Ingress
  metadata: {name: nginx}
  spec:
    rules:
      - http:
          paths: [{path: /, pathType: Prefix, backend: {service: {name: nginx, port: {name: http}}}}]

- kind: PersistentVolumeClaim
  metadata: {name: redis}
  spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- kind: Deployment
  metadata: {name: redis}
  spec:
    strategy: {type: Recreate}
    selector: {matchLabels: {app: redis}}
    template:
      metadata: {labels: {app: redis}}
      spec:
        volumes: [{name: data, persistentVolumeClaim: {claimName: redis}}]
        containers:
          # It saves only when it is told to stop, so its data is whole only after an orderly end.
          - name: redis
            image: programs:test
            command: [/usr/bin/redis-server, --dir, /data, --save, "3600 1", --protected-mode, "no"]
            volumeMounts: [{name: data, mountPath: /data}]
- kind: Service
  metadata: {name: redis}
  spec:
    selector: {app: redis}
    ports: [{port: 6379}]

- kind: StatefulSet
  metadata: {name: postgres}
  spec:
    serviceName: postgres-pods
    selector: {matchLabels: {app: postgres}}
    volumeClaimTemplates: [{metadata: {name: data}, spec: *claim}]
    template:
      metadata: {labels: {app: postgres}}
      spec:
        securityContext: {runAsUser: 1000}
        containers:
          - name: postgres
            image: programs:test
            env: [{name: PGDATA, value: /data/postgres}]
            args:
              - -c
              - |
                [ -d $PGDATA ] || { /postgres/initdb --no-sync --auth trust && echo 'host all all all trust' >>$PGDATA/pg_hba.conf; }
                exec /postgres/postgres -h '*' -k /tmp
            volumeMounts: [{name: data, mountPath: /data}]
            ports: [{name: sql, containerPort: 5432}]
            readinessProbe: {exec: {command: [/bin/busybox, grep, -q, ready, /data/postgres/postmaster.pid]}, periodSeconds: 1}
- kind: Service
  metadata: {name: postgres-pods}
  spec:
    clusterIP: None
    selector: {app: postgres}
- kind: Service
  metadata: {name: postgres}
  spec:
    selector: {app: postgres}
    ports: [{name: sql, port: 5432, targetPort: sql}]
