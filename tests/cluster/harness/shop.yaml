# The Services come first, so that each pod has their addresses in its variables. Nothing here knows of ebb.
- kind: Service
  metadata: {name: web}
  spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: 8080}]}
- kind: Service
  metadata: {name: api}
  spec: {selector: {app: api}, ports: [{name: http, port: 80, targetPort: 8080}]}
- kind: Service
  metadata: {name: postgres}
  spec: {selector: {app: postgres}, ports: [{name: sql, port: 5432}]}
- kind: Service
  metadata: {name: postgres-pods}
  spec: {selector: {app: postgres}, clusterIP: None}

- kind: Deployment
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        containers:
          - name: nginx
            image: programs:test
            args:
              - -c
              - |
                echo root:x:0:0::/:/bin/sh >>/etc/passwd; echo root:x:0: >/etc/group
                echo "daemon off; master_process off; user root root; pid /tmp/pid; events {}
                http {
                  access_log off;
                  client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
                  server {
                    listen 8080;
                    location /healthz { return 200 healthy; }
                    location = / { proxy_pass http://$API_SERVICE_HOST/cgi-bin/orders; }
                  }
                }" >/tmp/nginx.conf
                exec /usr/sbin/nginx -e stderr -c /tmp/nginx.conf
            readinessProbe: {httpGet: {port: 8080, path: /healthz}, periodSeconds: 1}

- kind: Deployment
  metadata: {name: api}
  spec:
    selector: {matchLabels: {app: api}}
    template:
      metadata: {labels: {app: api}}
      spec:
        containers:
          - name: api
            image: programs:test
            args:
              - -c
              - |
                trap exit TERM; busybox mkdir /tmp/cgi-bin
                echo "#!/bin/sh
                printf 'Content-Type: text/html\r\n\r\n'
                /postgres/psql -h $POSTGRES_SERVICE_HOST -U postgres -Atc \"select '<title>' || count(*) || ' orders</title>' from orders\"
                " >/tmp/cgi-bin/orders
                busybox chmod +x /tmp/cgi-bin/orders
                httpd -f -p 8080 -h /tmp & wait
            readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}

- kind: Deployment
  metadata: {name: worker}
  spec:
    selector: {matchLabels: {app: worker}}
    template:
      metadata: {labels: {app: worker}}
      spec:
        containers:
          # It keeps one connection open, and runs a query on it every second.
          - name: worker
            image: programs:test
            env: [{name: PGAPPNAME, value: worker}]
            args:
              - -c
              - |
                trap exit TERM
                while :; do
                  echo 'select 1 \watch 1' | /postgres/psql -h $POSTGRES_SERVICE_HOST -U postgres >/dev/null
                  sleep 1
                done & wait

- kind: StatefulSet
  metadata: {name: postgres}
  spec:
    serviceName: postgres-pods
    selector: {matchLabels: {app: postgres}}
    volumeClaimTemplates:
      - metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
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
            readinessProbe: {exec: {command: [/bin/busybox, grep, -q, ready, /data/postgres/postmaster.pid]}, periodSeconds: 1}

- kind: CronJob
  metadata: {name: report}
  spec:
    schedule: 0 0 29 2 *
    jobTemplate:
      spec:
        template:
          spec:
            restartPolicy: Never
            containers: [{name: report, image: "programs:test", args: [-c, exit]}]
