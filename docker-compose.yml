# PostgreSQL, Redis, the API and a CPU worker. `--profile gpu` adds a GPU worker.
# It needs OPTSWEEP_PASSWORD in .env. See docs/operations.md.
name: optsweep

x-password: &password ${OPTSWEEP_PASSWORD:?choose a password and put it in .env}

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-optsweep: &optsweep
  <<: *service
  build: .
  init: true
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  # The password stays out of the URLs, where some characters would need escaping.
  environment:
    OPTSWEEP_DATABASE_URL: postgresql://optsweep@db/optsweep
    PGPASSWORD: *password
    OPTSWEEP_BROKER_URL: redis://redis:6379/0
    OPTSWEEP_BROKER_PASSWORD: *password
  volumes:
    - cache:/cache

x-worker: &worker
  <<: *optsweep
  depends_on:
    api:
      condition: service_healthy
  healthcheck:
    test: [CMD, python, -m, optsweep_worker.health]
    interval: 30s
    timeout: 20s
    start_period: 2m

services:
  db:
    <<: *service
    image: postgres:18
    shm_size: 256m
    environment:
      POSTGRES_USER: optsweep
      POSTGRES_DB: optsweep
      POSTGRES_PASSWORD: *password
    # Each slot holds up to three connections, and the API up to 40.
    command: [postgres, -c, max_connections=300]
    volumes:
      # The image refuses to start on another version's files: see Upgrading in the docs.
      - database:/var/lib/postgresql
    healthcheck:
      # Over TCP, which stays closed while the image sets up a new database.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, optsweep]
      interval: 5s
      start_period: 1m

  redis:
    <<: *service
    image: redis:8
    # It only wakes workers, so it saves nothing.
    command: [redis-server, --save, "", --requirepass, *password]
    environment:
      REDISCLI_AUTH: *password
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

  api:
    <<: *optsweep
    command: [optsweep, serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - ${OPTSWEEP_PUBLISH:-127.0.0.1:8000}:8000
    depends_on:
      db:
        condition: service_healthy
      redis:
        condition: service_healthy
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import httpx2; httpx2.get("http://127.0.0.1:8000/health", trust_env=False).raise_for_status()
      interval: 10s
      timeout: 10s
      start_period: 2m

  worker:
    <<: *worker
    command: [optsweep, worker]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args:
        TORCH_BACKEND: ""
    command: [optsweep, worker, --device, "cuda:0"]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  database:
  cache:
