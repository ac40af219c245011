# A cluster on one host. Run ./make-secrets.sh first; docs/kubernetes.md has the rest.
name: terret-cluster

x-terret: &terret
  build:
    context: ../..
    args:
      EXTRAS: ${EXTRAS:-}
  restart: unless-stopped

x-gateway: &gateway
  <<: *terret
  command: [gateway]
  environment:
    TERRET_LISTEN: 0.0.0.0:3001
    TERRET_RUNNER_LISTEN: 0.0.0.0:3002
    TERRET_TLS_CERT: /run/secrets/gateway-cert
    TERRET_TLS_KEY: /run/secrets/gateway-key
    TERRET_DRAIN_SECONDS: 300
    TERRET_DATABASE_URL: postgres://terret:${POSTGRES_PASSWORD:?run make-secrets.sh}@postgres/terret
    TERRET_REDIS_URL: redis://:${REDIS_PASSWORD:?run make-secrets.sh}@redis
    TERRET_BLOB_URL: s3://terret/blobs
    TERRET_API_KEY: ${TERRET_API_KEY:?run make-secrets.sh}
    TERRET_MASTER_KEY: ${TERRET_MASTER_KEY:?run make-secrets.sh}
    TERRET_RUNNER_TOKEN: ${TERRET_RUNNER_TOKEN:?run make-secrets.sh}
    AWS_ENDPOINT_URL: http://seaweedfs:8333
    AWS_ALLOW_HTTP: "true"
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: terret
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make-secrets.sh}
    # Each is passed on if it is set in the shell or in .env.
    TERRET_OTHER_MASTER_KEYS:
    TERRET_OTLP_ENDPOINT:
    ANTHROPIC_API_KEY:
    OPENAI_API_KEY:
    GEMINI_API_KEY:
    OPENROUTER_API_KEY:
  secrets: [gateway-cert, gateway-key]
  networks:
    storage:
    # One name for both. A caller tries each of its addresses.
    front: { aliases: [gateway] }
    runners: { aliases: [gateway] }
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }
    seaweedfs: { condition: service_healthy }
  stop_grace_period: 330s

x-runner: &runner
  <<: *terret
  command: [runner]
  secrets: [gateway-cert]
  # Agents use this network, so the stores are not on it.
  networks: [runners]
  # It has no port. The gateways' check passes once a runner has joined.
  healthcheck: { disable: true }
  stop_grace_period: 3660s

x-runner-environment: &runner-environment
  TERRET_GATEWAY_URL: https://gateway:3002
  TERRET_GATEWAY_CA: /run/secrets/gateway-cert
  TERRET_RUNNER_TOKEN: ${TERRET_RUNNER_TOKEN:?run make-secrets.sh}
  # As long as a task may run, so that stopping a runner interrupts none.
  TERRET_DRAIN_SECONDS: 3600
  TERRET_OTLP_ENDPOINT:

services:
  console:
    <<: *terret
    command: [console]
    environment:
      TERRET_GATEWAY_URL: http://gateway:3001
      TERRET_DRAIN_SECONDS: 300
    ports:
      # Plain HTTP, so only for this machine or a proxy on it.
      - 127.0.0.1:3000:3000
    networks: [front]
    stop_grace_period: 330s

  gateway-1: *gateway
  gateway-2: *gateway

  # The kernel counts a uid's processes across containers, so each runner has its own range.
  runner-1:
    <<: *runner
    environment: { <<: *runner-environment, TERRET_FIRST_SESSION_UID: 40000 }
    volumes: [runner-1:/data]

  runner-2:
    <<: *runner
    environment: { <<: *runner-environment, TERRET_FIRST_SESSION_UID: 50000 }
    volumes: [runner-2:/data]

  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: terret
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make-secrets.sh}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [storage]
    healthcheck:
      # Over TCP, which the server that only sets the database up does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=terret]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  redis:
    image: docker.io/library/redis:8
    # The password goes through standard input, since every user of the host can read a command line.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass $$REDIS_PASSWORD
        save ""
        END
    user: redis
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?run make-secrets.sh}
    networks: [storage]
    restart: unless-stopped

  seaweedfs:
    image: docker.io/chrislusf/seaweedfs:4.18
    # Only S3 asks for a key, so its other servers stay on loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumePreallocate=false
    environment:
      AWS_ACCESS_KEY_ID: terret
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make-secrets.sh}
    volumes: [seaweedfs:/data]
    networks: [storage]
    healthcheck:
      # It also makes the bucket, the first time.
      test:
        - CMD-SHELL
        - >-
          echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -qw terret ||
          { echo s3.bucket.create -name terret | weed shell -master=127.0.0.1:9333; exit 1; }
      interval: 10s
      start_period: 2m
    restart: unless-stopped

networks:
  front:
  runners:
  storage: { internal: true }

secrets:
  gateway-cert: { file: ./gateway.crt }
  gateway-key: { file: ./gateway.key }

volumes:
  postgres:
  seaweedfs:
  runner-1:
  runner-2:
