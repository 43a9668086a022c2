# A fleet on one machine, at http://localhost:8080. It asks for no token, so every port is published on loopback only.
#
#   echo "SUBFLEET_ENCRYPTION_KEY=$(openssl rand -base64 32)" > .env
#   docker compose --profile nats up --build --scale worker=3
name: subfleet

x-node: &node
  build: .
  init: true
  restart: unless-stopped
  environment:
    SUBFLEET_DATABASE_URL: postgres://subfleet:${POSTGRES_PASSWORD:-subfleet}@postgres/subfleet
    SUBFLEET_ENCRYPTION_KEY:
  depends_on:
    postgres: {condition: service_healthy}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
    interval: 5s
  # Longer than the default drainTimeout of 30 s.
  stop_grace_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: subfleet
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-subfleet}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, subfleet]
      interval: 2s
      retries: 30

  api:
    <<: *node
    command: [api, --listen, ":8080", --no-auth]
    deploy: {replicas: 2}

  worker:
    <<: *node
    command: [worker, --listen, ":8080"]
    deploy: {replicas: 2}
    # Lets a handler be http://host.docker.internal:9000/ on Linux too.
    extra_hosts: ["host.docker.internal:host-gateway"]

  balancer:
    image: haproxy:3.0-alpine
    restart: unless-stopped
    volumes: ["./deploy/compose/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:${SUBFLEET_PORT:-8080}:8080"]
    depends_on: [api]

  nats:
    profiles: [nats, brokers]
    image: nats:2
    command: [--jetstream, --store_dir, /data]
    volumes: [nats:/data]
    ports: ["127.0.0.1:4222:4222"]

  rabbitmq:
    profiles: [rabbitmq, brokers]
    image: rabbitmq:4-management
    hostname: rabbitmq
    volumes: [rabbitmq:/var/lib/rabbitmq]
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]

  kafka:
    profiles: [kafka, brokers]
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: FLEET://:9092,HOST://:9094,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: FLEET://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: FLEET:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: FLEET
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    ports: ["127.0.0.1:9094:9094"]

  mosquitto:
    profiles: [mqtt, brokers]
    image: eclipse-mosquitto:2
    volumes: ["./deploy/compose/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro", mosquitto:/mosquitto/data]
    ports: ["127.0.0.1:1883:1883"]

  redis:
    profiles: [redis, brokers]
    image: redis:7
    command: [--appendonly, "yes"]
    volumes: [redis:/data]
    ports: ["127.0.0.1:6379:6379"]

volumes:
  postgres:
  nats:
  rabbitmq:
  kafka:
  mosquitto:
  redis:
