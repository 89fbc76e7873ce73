# Two replicas and their Postgres. docs/deployment.md explains each part.
name: turnhold

x-turnhold: &turnhold
  image: turnhold-server:local
  pull_policy: never
  init: true
  volumes:
    # Sandboxes are containers of the host's engine. Whoever controls this container controls the host.
    - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

x-replica: &replica
  <<: *turnhold
  restart: unless-stopped
  # Above the config's stopTimeoutSeconds, with time to capture the turns that are cut and remove computers.
  stop_grace_period: 90s
  environment:
    OS_SECURITY_KEY: ${OS_SECURITY_KEY:?set it to a long random string, which clients send as a bearer token}
    DATABASE_URL: postgres://turnhold@postgres/turnhold
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it to a long random string}
    SANDBOX_IMAGE: turnhold-sandbox:compose
    PREVIEW_DOMAIN:
    # Replicas forward previews and terminals to one another here, on the project's network. Do not publish it.
    TURNHOLD_PEER_PORT: 7790
    ANTHROPIC_API_KEY:
    ANTHROPIC_BASE_URL:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
  depends_on:
    postgres:
      condition: service_healthy
    sandbox-image:
      condition: service_completed_successfully
  healthcheck:
    test: ["CMD", "node", "-e", "fetch('http://127.0.0.1:7777/ready').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 10s
    timeout: 5s
    start_period: 30s

services:
  # Builds the sandbox's image on the host's engine, and exits.
  sandbox-image:
    <<: *turnhold
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        NODE_IMAGE: ${NODE_IMAGE:-node:22-bookworm-slim}
    command: image build --tag turnhold-sandbox:compose ${SANDBOX_BASE:+--base ${SANDBOX_BASE}}
    network_mode: none

  replica-1:
    <<: *replica
    ports: ["127.0.0.1:7777:7777"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:7778:7777"]

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: turnhold
      POSTGRES_PASSWORD: *password
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it first sets up, the image runs a server that has only a socket.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "turnhold"]
      interval: 2s
      retries: 30

volumes:
  data:
