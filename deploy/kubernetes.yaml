# The services of compose.yaml, with the same commands. docs/deploy.md says how to apply them.
# Service links are off because Dask and Prefect would read their variables as settings.
apiVersion: v1
kind: ConfigMap
metadata: {name: dask-tls}
data:
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/dask.pem
---
apiVersion: v1
kind: ConfigMap
metadata: {name: s3-client}
data:
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: mllkde
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: mllkde}
spec:
  podSelector:
    matchLabels: {part-of: mllkde}
  ingress:
    - from:
        - podSelector:
            matchLabels: {part-of: mllkde}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: postgres}
  ports:
    - {name: sql, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  replicas: 1
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres, part-of: mllkde}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:15
          env:
            - name: POSTGRES_USER
              value: prefect
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: mllkde, key: POSTGRES_PASSWORD}}
            - name: PGDATA
              value: /var/lib/postgresql/data/prefect
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata: {name: s3}
spec:
  selector: {app: s3}
  ports:
    - {name: s3, port: 8333}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: s3}
spec:
  replicas: 1
  serviceName: s3
  selector:
    matchLabels: {app: s3}
  template:
    metadata:
      labels: {app: s3, part-of: mllkde}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: s3
          image: chrislusf/seaweedfs:4.18
          command:
            - weed
            - server
            - -dir=/var/lib/seaweedfs
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=1024
            - -volume.max=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
          env:
            - name: AWS_ACCESS_KEY_ID
              value: mllkde
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: mllkde, key: S3_SECRET_KEY}}
            - name: WEED_GRPC_CA
              value: /run/secrets/s3.pem
            - name: WEED_GRPC_S3_CERT
              value: /run/secrets/s3.pem
            - name: WEED_GRPC_S3_KEY
              value: /run/secrets/s3.pem
          readinessProbe:
            timeoutSeconds: 30
            exec:
              command:
                - sh
                - -c
                - >-
                  wget -q -O - http://127.0.0.1:8333/healthz &&
                  { wget -q -O /dev/null http://127.0.0.1:8888/buckets/mllkde/ ||
                  { echo s3.bucket.create -name mllkde | weed shell -master=127.0.0.1:9333; false; }; }
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/seaweedfs}
            - {name: tls, mountPath: /run/secrets/s3.pem, subPath: s3.pem, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: mllkde-tls}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata: {name: prefect-server}
spec:
  selector: {app: prefect-server}
  ports:
    - {name: ui, port: 4200}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: prefect-server}
spec:
  replicas: 1
  serviceName: prefect-server
  selector:
    matchLabels: {app: prefect-server}
  template:
    metadata:
      labels: {app: prefect-server, part-of: mllkde}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prefect-server
          image: mllkde
          command: [prefect, server, start, --host, 0.0.0.0]
          env:
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: mllkde, key: POSTGRES_PASSWORD}}
            - name: PREFECT_SERVER_DATABASE_CONNECTION_URL
              value: postgresql+asyncpg://prefect:$(POSTGRES_PASSWORD)@postgres/prefect
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: mllkde, key: UI_PASSWORD}}
            - name: PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS
              value: http://127.0.0.1:4200
            - name: PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE
              value: prefect.server.concurrency.lease_storage.filesystem
            - name: PREFECT_SERVER_UI_API_URL
              value: /api
          readinessProbe:
            httpGet: {path: /api/health, port: 4200}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/mllkde}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect-worker}
spec:
  replicas: 1
  selector:
    matchLabels: {app: prefect-worker}
  template:
    metadata:
      labels: {app: prefect-worker, part-of: mllkde}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prefect-worker
          image: mllkde
          command: [mllkde, worker]
          envFrom:
            - configMapRef: {name: dask-tls}
            - configMapRef: {name: s3-client}
          env:
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: mllkde, key: S3_SECRET_KEY}}
            - name: PREFECT_API_URL
              value: http://prefect-server:4200/api
            - name: PREFECT_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: mllkde, key: UI_PASSWORD}}
            - name: MLLKDE_STORE
              value: s3://mllkde/store
            - name: MLLKDE_SCHEDULER
              value: tls://dask-scheduler:8786
            - name: DASK_DISTRIBUTED__DASHBOARD__LINK
              value: http://127.0.0.1:8787/status
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/secrets/dask.pem, subPath: dask.pem, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: mllkde-tls}
---
apiVersion: v1
kind: Service
metadata: {name: dask-scheduler}
spec:
  selector: {app: dask-scheduler}
  ports:
    - {name: dask, port: 8786}
    - {name: dashboard, port: 8787}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dask-scheduler}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: dask-scheduler}
  template:
    metadata:
      labels: {app: dask-scheduler, part-of: mllkde}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dask-scheduler
          image: mllkde
          command:
            - dask
            - scheduler
            - --protocol=tls
            - --interface=eth0
            - --port=8786
            - --dashboard-address=0.0.0.0:8787
            - --preload=flows.dashboard_password
            - --preload=flows.tls_errors
          envFrom:
            - configMapRef: {name: dask-tls}
          env:
            - name: MLLKDE_DASHBOARD_AUTH
              valueFrom: {secretKeyRef: {name: mllkde, key: UI_PASSWORD}}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/secrets/dask.pem, subPath: dask.pem, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: mllkde-tls}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dask-worker}
spec:
  replicas: 2
  selector:
    matchLabels: {app: dask-worker}
  template:
    metadata:
      labels: {app: dask-worker, part-of: mllkde}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dask-worker
          image: mllkde
          command:
            - dask
            - worker
            - tls://dask-scheduler:8786
            - --nthreads=2
            - --memory-limit=4GiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --preload=flows.tls_errors
            - --preload-nanny=flows.tls_errors
          envFrom:
            - configMapRef: {name: dask-tls}
            - configMapRef: {name: s3-client}
          env:
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: mllkde, key: S3_SECRET_KEY}}
          resources:
            requests: {cpu: "2", memory: 4608Mi}
            limits: {memory: 4608Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /run/secrets/dask.pem, subPath: dask.pem, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: mllkde-tls}
