# One run with its monitoring, on one machine. docs/clusters.md says which variables to set.
name: repertory

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *confined
  image: repertory:cpu
  pull_policy: never
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:9100/readyz")
    interval: 10s
    start_period: 2m

x-variables: &variables
  REPERTORY_METRICS: 0.0.0.0:9100
  OMP_NUM_THREADS: "1"
  OPENBLAS_NUM_THREADS: "1"
  MKL_NUM_THREADS: "1"

services:
  redis:
    <<: *confined
    image: redis:7.4
    user: redis
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?}
      - --save
      - ""
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 10m
    volumes: ["redis:/data"]
    restart: unless-stopped

  replay:
    <<: *service
    command: [repertory-replay]
    environment:
      <<: *variables
      REPERTORY_LISTEN: 0.0.0.0:50051
      REPERTORY_REDIS: redis://redis:6379
      REPERTORY_REDIS_PASSWORD: ${REDIS_PASSWORD:?}
      REPERTORY_LEARNER_TOKEN: ${LEARNER_TOKEN:?}
      REPERTORY_ACTOR_TOKEN: ${ACTOR_TOKEN:?}
    depends_on:
      redis: { condition: service_healthy }
    restart: unless-stopped

  learner:
    <<: *service
    command: [repertory-learner, "${CONFIG:-cartpole-ppo}", --out, /runs/compose, --resume]
    environment:
      <<: *variables
      REPERTORY_REPLAY: replay:50051
      REPERTORY_TOKEN: ${LEARNER_TOKEN:?}
    volumes: ["runs:/runs", "${CODE:-./examples}:/code:ro"]
    depends_on: [replay]
    stop_grace_period: 2m

  actor:
    <<: *service
    command: [repertory-actor, --until-done]
    environment:
      <<: *variables
      REPERTORY_REPLAY: replay:50051
      REPERTORY_TOKEN: ${ACTOR_TOKEN:?}
    volumes: ["${CODE:-./examples}:/code:ro"]
    depends_on: [replay]
    scale: 2
    restart: on-failure:10

  prometheus:
    <<: *confined
    image: prom/prometheus:v2.53.4
    volumes:
      - ./k8s/monitoring/prometheus-compose.yml:/etc/prometheus/prometheus.yml:ro
      - ./k8s/monitoring/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    <<: *confined
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    volumes:
      - ./k8s/monitoring/grafana/datasources.yml:/etc/grafana/provisioning/datasources/repertory.yml:ro
      - ./k8s/monitoring/grafana/providers.yml:/etc/grafana/provisioning/dashboards/repertory.yml:ro
      - ./k8s/monitoring/grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  redis:
  runs:
  prometheus:
  grafana:
