# docs/scaling.md has the setup steps.
name: medroute

x-medroute: &medroute
  build: {context: ., dockerfile: docker/Dockerfile, target: cpu}
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  depends_on:
    redis: {condition: service_healthy}
  environment:
    MEDROUTE_REDIS_URL: redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}@redis:6379/0
    MEDROUTE_SNAPSHOTS_URL: /snapshots
    MEDROUTE_OWN_CONTACTS: ${MEDROUTE_OWN_CONTACTS:-}
    BUILD_AT: ${BUILD_AT:-02:00}

# In the short syntax, EXPORT=export would name a volume.
x-export: &export {type: bind, source: "${EXPORT:-./export}", target: /export, read_only: true}

x-gpu: &gpu
  profiles: [gpu]
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

x-service: &service
  <<: *medroute
  command: [serve]
  restart: unless-stopped
  stop_grace_period: 30s

x-builder: &builder
  <<: *medroute
  healthcheck: {disable: true}
  volumes:
    - *export
    - models:/models:ro
    - snapshots:/snapshots
    - builder:/data

x-trainer: &trainer
  <<: *medroute
  build: {context: ., dockerfile: docker/Dockerfile, target: train}
  entrypoint: [medroute, train, /export, --out, /models/current, --overwrite]
  command: []
  volumes:
    - *export
    - models:/models
    - snapshots:/snapshots:ro
    - trainer:/data

services:
  redis:
    image: redis:7-alpine
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 1m
    restart: unless-stopped
    volumes: [redis:/data]

  service:
    <<: *service
    ports: ["127.0.0.1:8000:8000"]
    volumes: [snapshots:/snapshots, service:/data]

  nightly:
    <<: *builder
    entrypoint: [nightly]
    command: [medroute, nightly, /export, --model, /models/current]
    restart: unless-stopped

  # Runs any medroute command: docker compose run --rm medroute index list
  medroute:
    <<: *builder
    profiles: [jobs]
    command: [--help]

  train:
    <<: *trainer
    profiles: [jobs]

  service-gpu:
    <<: [*gpu, *service]
    build: {context: ., dockerfile: docker/Dockerfile, target: gpu}
    ports: ["127.0.0.1:8001:8000"]
    volumes: [snapshots:/snapshots, service-gpu:/data]

  train-gpu:
    <<: [*gpu, *trainer]
    profiles: [jobs]  # Overrides [gpu], so that `--profile gpu up` does not start training.

volumes:
  redis:
  snapshots:
  models:
  builder:
  trainer:
  service:
  service-gpu:
