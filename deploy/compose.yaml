# PostgreSQL to Kafka. docs/tasks/containers.md has the steps.
name: redotrail

x-group: &group
  image: redotrail
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: on-failure
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  volumes:
    - home:/var/lib/redotrail
    - ./dirprm:/var/lib/redotrail/dirprm:ro

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, wal_level=logical]
    environment: {POSTGRES_DB: shop, POSTGRES_PASSWORD_FILE: /run/secrets/password}
    secrets: [password]
    volumes:
      - database:/var/lib/postgresql
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    healthcheck: {test: [CMD, pg_isready, --host, localhost], interval: 2s, retries: 30}

  kafka:
    image: apache/kafka:4.2.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["topics:/var/lib/kafka/data"]

  extract:
    <<: *group
    command: [extract, paramfile, dirprm/extract.prm, --status-page, "0.0.0.0:9809"]
    environment: {GROUP: shop, SOURCE_URL: "postgres://postgres/shop", SOURCE_USER: postgres}
    secrets: [password]
    ports: ["127.0.0.1:9810:9809"]
    depends_on: {postgres: {condition: service_healthy}}

  replicat:
    <<: *group
    command: [replicat, paramfile, dirprm/replicat.prm, --status-page, "0.0.0.0:9809"]
    environment: {GROUP: kafka, SHARE: 1, SHARES: 1, TOPIC_PREFIX: shop, KAFKA_BOOTSTRAP: "kafka:9092"}
    ports: ["127.0.0.1:9811:9809"]

volumes: {database: {}, home: {}, topics: {}}

secrets:
  password: {file: ./password}
