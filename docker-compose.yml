name: tellwhy

x-settings: &settings
  TELLWHY_DATA: /data
  TELLWHY_SECRETS: /secrets
  TELLWHY_LOG_LEVEL: info
  TELLWHY_HOST: 0.0.0.0
  TELLWHY_PORT: 8000
  # Only the gateway reaches these services, and it names the caller's address.
  FORWARDED_ALLOW_IPS: "*"

x-tellwhy: &tellwhy
  build: .
  init: true
  restart: unless-stopped
  environment: *settings
  env_file: [{ path: .env, required: false }]
  volumes: ["data:/data", "secrets:/secrets:ro"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-web: &web
  <<: *tellwhy
  command: [tellwhy, serve, --api-only]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:8000/health/ready')"]
    interval: 10s
    start_period: 30s

x-background: &background
  <<: *tellwhy
  healthcheck:
    test: [CMD, python, -m, tellwhy_worker.check]
    interval: 60s
    start_period: 30s

services:
  gateway:
    image: caddy:2
    restart: unless-stopped
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    environment:
      SITE: ${DOMAIN:-:80}
      API: api:8000
      ANALYTICS: analytics:8000
    ports:
      - ${LISTEN:-127.0.0.1}:80:80
      - ${LISTEN:-127.0.0.1}:443:443
    volumes: ["./deploy/Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "80"]
      interval: 10s
    depends_on:
      api: { condition: service_healthy }
      analytics: { condition: service_healthy }

  api: *web
  analytics: *web

  worker:
    <<: *background
    command: [python, -m, tellwhy_worker, long]

  # Its own queue, so that long training never starves short jobs.
  short-worker:
    <<: *background
    command: [python, -m, tellwhy_worker, short]

  scheduler:
    <<: *background
    command: [python, -m, tellwhy_worker, scheduler]

  migrate:
    <<: *tellwhy
    restart: "no"
    command: [tellwhy, migrate]
    depends_on:
      postgres: { condition: service_healthy }

  secrets:
    build: .
    command: [python, /app/make_secrets.py, /secrets, "postgres:5432", "redis:6379"]
    volumes: ["secrets:/secrets"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    # Its error lines would quote the rows that caused them.
    command: [postgres, -c, max_connections=300, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_USER: tellwhy
      POSTGRES_DB: postgres
      POSTGRES_PASSWORD_FILE: /secrets/postgres_password
    volumes: ["database:/var/lib/postgresql/data", "secrets:/secrets:ro"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, tellwhy, -d, postgres]
      interval: 5s
    depends_on:
      secrets: { condition: service_completed_successfully }

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, /secrets/redis.conf, --port, "6379"]
    volumes: ["secrets:/secrets:ro"]
    healthcheck:
      test: [CMD-SHELL, 'REDISCLI_AUTH=$$(cat /secrets/redis_password) redis-cli -p 6379 ping | grep PONG']
      interval: 5s
    depends_on:
      secrets: { condition: service_completed_successfully }

volumes:
  certificates:
  data:
  database:
  secrets:
