name: argos

x-argos: &argos
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    DATABASE_URL: postgres://argos:${POSTGRES_PASSWORD:?}@postgres/argos
    ARGOS_BROKER_URL: amqp://argos:${RABBITMQ_PASSWORD:?}@rabbitmq/%2F
    REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis/0
    ARGOS_SECRET_KEY: ${ARGOS_SECRET_KEY:?}
    ARGOS_PUBLIC_URL: ${ARGOS_PUBLIC_URL:?}
    ARGOS_TRUSTED_PROXIES: 172.29.0.10 # nginx
  volumes: [./geoip:/geoip:ro] # for ARGOS_GEOIP_FILES
  depends_on:
    postgres:
      condition: service_healthy
    rabbitmq:
      condition: service_started # Argos sells without the broker, and retries the connection
    redis:
      condition: service_started
  restart: unless-stopped
  stop_grace_period: 60s

services:
  argos:
    <<: *argos
    command: [serve, --bind, "0.0.0.0:8080", --no-consumers]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz')"]
      interval: 10s

  consumers:
    <<: *argos
    command: [run_consumers]

  nginx:
    image: nginx:1.30-alpine
    depends_on:
      argos:
        condition: service_healthy
        restart: true # nginx resolves the upstream host name only at start-up
    ports: ["80:80", "443:443"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./bans:/etc/nginx/argos-bans:ro
      - ./cdn:/etc/nginx/argos-cdn:ro
      - ${TLS_DIR:?}:/etc/nginx/tls:ro
    networks:
      default:
        ipv4_address: 172.29.0.10
      public:
        gw_priority: 1 # ports are published on the gateway network
    restart: unless-stopped

  postgres:
    image: postgres:19
    environment:
      POSTGRES_USER: argos
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, argos]
      interval: 5s
    # Keep this volume's name: the image refuses to start on another major version's data, instead of starting empty.
    volumes: [postgres:/var/lib/postgresql]
    restart: unless-stopped

  rabbitmq:
    image: rabbitmq:4.4-management
    hostname: rabbitmq # its data is stored under its host name
    environment:
      RABBITMQ_DEFAULT_USER: argos
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?}
    volumes: [rabbitmq:/var/lib/rabbitmq]
    restart: unless-stopped

  redis:
    image: redis:8-alpine
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    restart: unless-stopped

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.0.0/24
          ip_range: 172.29.0.128/25 # excludes nginx's static address from dynamic allocation
  # On an IPv4-only network, Docker proxies IPv6 connections, and every IPv6 client gets the gateway's address.
  # This network is separate so that nginx resolves `argos` to IPv4 only, and connects from its trusted address.
  public:
    enable_ipv6: true

volumes:
  postgres:
  rabbitmq:
