# Run ./make-secrets once, and then: docker compose up --build --detach --wait
name: mllkde

x-mllkde: &mllkde
  image: mllkde
  pull_policy: never
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-dask-tls: &dask-tls
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/dask.pem

x-s3-client: &s3-client
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: mllkde
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run deploy/make-secrets}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-secrets}
      PGDATA: /var/lib/postgresql/data/prefect
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      start_period: 1m
      interval: 5s

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    entrypoint: [weed]
    # Master, filer and volume server ask for no key, so they stay on the container's loopback.
    command:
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
    environment:
      AWS_ACCESS_KEY_ID: mllkde
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run deploy/make-secrets}
      # The gateway also opens a gRPC port, which only a certificate can guard.
      WEED_GRPC_CA: /run/secrets/s3.pem
      WEED_GRPC_S3_CERT: /run/secrets/s3.pem
      WEED_GRPC_S3_KEY: /run/secrets/s3.pem
    secrets: [s3.pem]
    volumes: ["s3:/var/lib/seaweedfs"]
    healthcheck:
      # Healthy once the gateway answers and the bucket exists.
      test:
        - CMD
        - sh
        - -c
        - >-
          wget -q -O - http://127.0.0.1:8333/healthz &&
          { wget -q -O /dev/null http://127.0.0.1:8888/buckets/mllkde/ ||
          { echo s3.bucket.create -name mllkde | weed shell -master=127.0.0.1:9333; false; }; }
      start_period: 2m
      interval: 5s

  prefect-server:
    <<: *mllkde
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?run deploy/make-secrets}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${UI_PASSWORD:?run deploy/make-secrets}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      # Leases in memory are lost in a restart, and their schedules then stay blocked for good.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/var/lib/mllkde"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:4200/api/health")
      start_period: 5m
      interval: 5s

  prefect-worker:
    <<: *mllkde
    command: [mllkde, worker]
    environment:
      <<: [*dask-tls, *s3-client]
      PREFECT_API_URL: http://prefect-server:4200/api
      PREFECT_API_AUTH_STRING: ${UI_PASSWORD:?run deploy/make-secrets}
      MLLKDE_STORE: s3://mllkde/store
      MLLKDE_SCHEDULER: tls://dask-scheduler:8786
      DASK_DISTRIBUTED__DASHBOARD__LINK: http://127.0.0.1:8787/status
    secrets: [dask.pem]
    volumes: ["${MLLKDE_DATA:-./data}:/srv/data:ro"]
    depends_on:
      prefect-server: {condition: service_healthy}
      s3: {condition: service_healthy}
      dask-scheduler: {condition: service_started}

  dask-scheduler:
    <<: *mllkde
    command:
      - dask
      - scheduler
      - --protocol=tls
      - --interface=eth0
      - --port=8786
      - --dashboard-address=0.0.0.0:8787
      - --preload=flows.dashboard_password
      - --preload=flows.tls_errors
    environment:
      <<: *dask-tls
      MLLKDE_DASHBOARD_AUTH: ${UI_PASSWORD:?run deploy/make-secrets}
    secrets: [dask.pem]
    ports: ["127.0.0.1:8787:8787"]

  dask-worker:
    <<: *mllkde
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
    environment:
      <<: [*dask-tls, *s3-client]
    secrets: [dask.pem]
    deploy:
      replicas: 2
    depends_on:
      dask-scheduler: {condition: service_started}

secrets:
  dask.pem: {file: secrets/dask.pem}
  s3.pem: {file: secrets/s3.pem}

volumes:
  postgres:
  prefect:
  s3:
