# First run `python3 deploy/make_env.py`: no secret has a default. Then `docker compose up -d`,
# with `--profile vllm` for a model server and `--profile langfuse` for Langfuse. See docs/service.md.
name: leadline

x-health: &health
  interval: 10s
  timeout: 8s
  retries: 6
  start_period: 60s

x-leadline: &leadline
  # Only `api` builds it: services that build one tag side by side race to export it.
  image: leadline:local
  pull_policy: never
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Long enough to finish the samples in hand.
  stop_grace_period: 2m
  # For the variables that endpoints.yaml names, and any further LEADLINE_ or LANGFUSE_ setting.
  env_file: [{path: .env, required: false}]
  environment:
    LEADLINE_API_KEY: ${LEADLINE_API_KEY:?run deploy/make_env.py}
    LEADLINE_DATABASE_URL: postgresql://leadline:${POSTGRES_PASSWORD:?run deploy/make_env.py}@postgres:5432/leadline
    LEADLINE_BROKER_URL: redis://:${REDIS_PASSWORD:?run deploy/make_env.py}@redis:6379/0
    LEADLINE_ENDPOINTS: /etc/leadline/endpoints.yaml
  volumes:
    - {type: bind, source: ./endpoints.yaml, target: /etc/leadline/endpoints.yaml, read_only: true}
    - models:/home/leadline/.cache
  depends_on: &stores
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *leadline
  depends_on:
    <<: *stores
    api: {condition: service_started}

x-postgres: &postgres
  image: postgres:17
  restart: unless-stopped
  user: postgres
  healthcheck: {<<: *health, test: [CMD, pg_isready, --host, 127.0.0.1, --quiet]}

x-redis: &redis
  image: redis:7
  restart: unless-stopped
  user: redis
  healthcheck: {<<: *health, test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]}

x-langfuse: &langfuse
  profiles: [langfuse]
  restart: unless-stopped
  networks: [default, langfuse]
  depends_on:
    langfuse-postgres: {condition: service_healthy}
    langfuse-redis: {condition: service_healthy}
    langfuse-clickhouse: {condition: service_healthy}
    langfuse-minio: {condition: service_healthy}

x-langfuse-environment: &langfuse-environment
  HOSTNAME: 0.0.0.0
  TELEMETRY_ENABLED: "false"
  NEXTAUTH_URL: http://localhost:3000
  DATABASE_URL: postgresql://langfuse:${LANGFUSE_STORE_PASSWORD:?run deploy/make_env.py}@langfuse-postgres:5432/langfuse
  SALT: ${LANGFUSE_SALT:?run deploy/make_env.py}
  ENCRYPTION_KEY: ${LANGFUSE_ENCRYPTION_KEY:?run deploy/make_env.py}
  CLICKHOUSE_URL: http://langfuse-clickhouse:8123
  CLICKHOUSE_MIGRATION_URL: clickhouse://langfuse-clickhouse:9000
  CLICKHOUSE_USER: langfuse
  CLICKHOUSE_PASSWORD: ${LANGFUSE_STORE_PASSWORD}
  CLICKHOUSE_CLUSTER_ENABLED: "false"
  REDIS_HOST: langfuse-redis
  REDIS_PORT: "6379"
  REDIS_AUTH: ${LANGFUSE_STORE_PASSWORD}
  LANGFUSE_S3_EVENT_UPLOAD_BUCKET: langfuse
  LANGFUSE_S3_EVENT_UPLOAD_REGION: auto
  LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT: http://langfuse-minio:9000
  LANGFUSE_S3_EVENT_UPLOAD_ACCESS_KEY_ID: langfuse
  LANGFUSE_S3_EVENT_UPLOAD_SECRET_ACCESS_KEY: ${LANGFUSE_STORE_PASSWORD}
  LANGFUSE_S3_EVENT_UPLOAD_FORCE_PATH_STYLE: "true"
  LANGFUSE_S3_EVENT_UPLOAD_PREFIX: events/

services:
  api:
    <<: *leadline
    build: .
    pull_policy: build
    command: [leadline, serve, --host, 0.0.0.0, --port, "8080"]
    ports: ["${LEADLINE_BIND:-127.0.0.1}:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/healthz')"]

  gpu-worker:
    <<: *worker
    command: [leadline, worker, --queue, gpu]
    healthcheck: {<<: *health, interval: 60s, timeout: 30s, test: [CMD, leadline, ping, gpu]}

  score-worker:
    <<: *worker
    command: [leadline, worker, --queue, score]
    healthcheck: {<<: *health, interval: 60s, timeout: 30s, test: [CMD, leadline, ping, score]}

  ops-worker:
    <<: *worker
    command: [leadline, worker, --queue, ops]
    healthcheck: {<<: *health, interval: 60s, timeout: 30s, test: [CMD, leadline, ping, ops]}

  postgres:
    <<: *postgres
    environment: {POSTGRES_USER: leadline, POSTGRES_DB: leadline, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"}
    volumes: ["postgres:/var/lib/postgresql/data"]

  redis:
    <<: *redis
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD}"]
    environment: {REDISCLI_AUTH: "${REDIS_PASSWORD}"}
    volumes: ["redis:/data"]

  vllm:
    profiles: [vllm]
    image: vllm/vllm-openai:${VLLM_TAG:-v0.30.0}
    restart: unless-stopped
    command:
      - ${VLLM_MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
      - --max-model-len=${VLLM_MAX_MODEL_LEN:-auto}
      - --enable-prompt-tokens-details
    environment:
      VLLM_API_KEY: ${VLLM_API_KEY:?run deploy/make_env.py}
      VLLM_NO_USAGE_STATS: "1"
      HF_HUB_DISABLE_TELEMETRY: "1"
      HF_TOKEN: ${HF_TOKEN:-}
    shm_size: 16gb
    volumes: ["vllm:/root/.cache"]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: all, capabilities: [gpu]}]}}}
    healthcheck:
      <<: *health
      start_period: 30m
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]

  langfuse:
    <<: *langfuse
    image: docker.langfuse.com/langfuse/langfuse:4
    ports: ["${LEADLINE_BIND:-127.0.0.1}:3000:3000"]
    environment:
      <<: *langfuse-environment
      NEXTAUTH_SECRET: ${LANGFUSE_NEXTAUTH_SECRET:?run deploy/make_env.py}
      AUTH_DISABLE_SIGNUP: "true"
      LANGFUSE_INIT_ORG_ID: leadline
      LANGFUSE_INIT_PROJECT_ID: leadline
      LANGFUSE_INIT_PROJECT_PUBLIC_KEY: ${LANGFUSE_PUBLIC_KEY:?run deploy/make_env.py}
      LANGFUSE_INIT_PROJECT_SECRET_KEY: ${LANGFUSE_SECRET_KEY:?run deploy/make_env.py}
      LANGFUSE_INIT_USER_EMAIL: ${LANGFUSE_USER_EMAIL:-admin@example.com}
      LANGFUSE_INIT_USER_PASSWORD: ${LANGFUSE_USER_PASSWORD:?run deploy/make_env.py}
    healthcheck: {<<: *health, test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/public/health"]}

  langfuse-worker:
    <<: *langfuse
    image: docker.langfuse.com/langfuse/langfuse-worker:4
    environment: *langfuse-environment
    healthcheck: {<<: *health, test: [CMD, wget, -q, --spider, "http://127.0.0.1:3030/api/health"]}

  langfuse-postgres:
    <<: *postgres
    profiles: [langfuse]
    networks: [langfuse]
    environment: {POSTGRES_USER: langfuse, POSTGRES_DB: langfuse, POSTGRES_PASSWORD: "${LANGFUSE_STORE_PASSWORD}"}
    volumes: ["langfuse-postgres:/var/lib/postgresql/data"]

  langfuse-redis:
    <<: *redis
    profiles: [langfuse]
    networks: [langfuse]
    command: [redis-server, --maxmemory-policy, noeviction, --requirepass, "${LANGFUSE_STORE_PASSWORD}"]
    environment: {REDISCLI_AUTH: "${LANGFUSE_STORE_PASSWORD}"}
    volumes: ["langfuse-redis:/data"]

  langfuse-clickhouse:
    profiles: [langfuse]
    networks: [langfuse]
    image: clickhouse/clickhouse-server:25.12
    restart: unless-stopped
    user: "101:101"
    environment: {CLICKHOUSE_USER: langfuse, CLICKHOUSE_PASSWORD: "${LANGFUSE_STORE_PASSWORD}"}
    volumes: ["langfuse-clickhouse:/var/lib/clickhouse"]
    healthcheck: {<<: *health, test: [CMD, wget, -q, --spider, "http://127.0.0.1:8123/ping"]}

  langfuse-minio:
    profiles: [langfuse]
    networks: [langfuse]
    image: cgr.dev/chainguard/minio
    restart: unless-stopped
    entrypoint: [sh, -c]
    command: ["mkdir -p /data/langfuse && exec minio server /data"]
    environment: {MINIO_ROOT_USER: langfuse, MINIO_ROOT_PASSWORD: "${LANGFUSE_STORE_PASSWORD}", MINIO_UPDATE: "off"}
    volumes: ["langfuse-minio:/data"]
    healthcheck: {<<: *health, test: [CMD, mc, ready, local]}

networks:
  langfuse: {internal: true}

volumes:
  models:
  postgres:
  redis:
  vllm:
  langfuse-postgres:
  langfuse-redis:
  langfuse-clickhouse:
  langfuse-minio:
