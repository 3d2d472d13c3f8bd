# The whole pipeline on one machine, to try out. See docs/deploy.md.
name: walpost

x-walpost: &walpost
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  volumes:
    - ./pipeline.yaml:/etc/walpost/pipeline.yaml:ro
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 512m
  restart: unless-stopped
  stop_grace_period: 30s

# Over TCP, which the server that runs the init scripts does not listen on.
x-postgres-health: &postgres-health
  test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
  interval: 2s
  retries: 60

services:
  source:
    image: postgres:18
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-postgres}
      ROLE: cdc_reader
      ROLE_PASSWORD: ${SOURCE_PASSWORD:-reader}
    volumes:
      - source:/var/lib/postgresql
      - ./shop.sql:/docker-entrypoint-initdb.d/1-shop.sql:ro
      - ../sql/source.sql:/docker-entrypoint-initdb.d/2-setup.sql:ro
      - ./password.sql:/docker-entrypoint-initdb.d/3-password.sql:ro
    healthcheck: *postgres-health

  target:
    image: postgres:18
    environment:
      POSTGRES_DB: replica
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-postgres}
      ROLE: cdc_writer
      ROLE_PASSWORD: ${TARGET_PASSWORD:-writer}
    volumes:
      - target:/var/lib/postgresql
      - ../sql/target.sql:/docker-entrypoint-initdb.d/1-setup.sql:ro
      - ./password.sql:/docker-entrypoint-initdb.d/2-password.sql:ro
    healthcheck: *postgres-health

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # One broker cannot hold the usual three replicas.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 10s
      timeout: 20s
      retries: 12

  connector:
    <<: *walpost
    command: [connect, /etc/walpost/pipeline.yaml, "--http=:9464"]
    environment:
      SOURCE_PASSWORD: ${SOURCE_PASSWORD:-reader}
    deploy:
      replicas: 2 # a leader and a standby
    depends_on:
      source: {condition: service_healthy}
      kafka: {condition: service_healthy}

  sink:
    <<: *walpost
    command: [sink, /etc/walpost/pipeline.yaml, "--http=:9464"]
    environment:
      TARGET_PASSWORD: ${TARGET_PASSWORD:-writer}
    depends_on:
      target: {condition: service_healthy}
      kafka: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/walpost.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/walpost.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/walpost.yaml:ro
      - ../grafana/walpost.json:/etc/grafana/dashboards/walpost.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  source:
  target:
  kafka:
