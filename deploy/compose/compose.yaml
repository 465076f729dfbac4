# Runs two front ends behind load balancers, with a relay, Redis, PostgreSQL, Prometheus and Grafana, on a
# Linux host. Put the host's public IP into muster.toml, and then:
#
#   MUSTER_ADMIN_TOKEN=… MUSTER_RELAY_SECRET=… POSTGRES_PASSWORD=… GRAFANA_PASSWORD=… docker compose up --build
#
# The balancers use the host's network, so they see the clients' real addresses, and pass them to Muster in
# PROXY protocol headers. The console (9180), Prometheus (9090) and Grafana (3000) listen only on 127.0.0.1.
# The relay uses the host's network too. Open its UDP ports 20000-29999, and keep TCP port 18500 closed to the
# internet.

x-muster: &muster
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  ulimits:
    nofile: 65536

x-front-end: &front-end
  <<: *muster
  stop_grace_period: 20s
  depends_on: [redis, postgres]
  environment:
    MUSTER_CONFIG: /etc/muster.toml
    MUSTER_ADMIN_TOKEN: ${MUSTER_ADMIN_TOKEN:?make up a token of 16 characters or more}
    MUSTER_RELAY_SECRET: ${MUSTER_RELAY_SECRET:?make up a secret of 16 characters or more}
    MUSTER_DATABASE: postgres://muster:${POSTGRES_PASSWORD:?make up a password of letters and digits}@postgres/muster
  volumes:
    - ./muster.toml:/etc/muster.toml:ro
    # Both front ends share this volume, so that they serve the same self-signed certificate.
    - muster:/var/lib/muster

services:
  a:
    <<: *front-end
    networks:
      default:
        ipv4_address: 198.18.2.11
    ports:
      - 127.0.0.1:9180:9180
      # Neither balancer can carry HTTP/3, so it goes straight to this front end. Docker's own IPv4 port
      # forwarding preserves the client's address.
      - 0.0.0.0:8443:8443/udp

  b:
    <<: *front-end
    networks:
      default:
        ipv4_address: 198.18.2.12

  relay:
    <<: *muster
    command: [relay, --log-format, json]
    network_mode: host
    stop_grace_period: 70s
    environment:
      MUSTER_RELAY_SECRET: ${MUSTER_RELAY_SECRET}
    # The image's check is for a front end. The front ends watch the relay, and raise MusterRelayDown.
    healthcheck:
      disable: true

  haproxy:
    image: haproxy:2.6-alpine
    restart: unless-stopped
    network_mode: host
    volumes:
      - ../balancers/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro

  nginx:
    image: nginx:1.22-alpine
    restart: unless-stopped
    network_mode: host
    volumes:
      - ../balancers/nginx.conf:/etc/nginx/nginx.conf:ro

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes:
      - redis:/data

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: muster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data

  prometheus:
    image: prom/prometheus:v2.42.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.0.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?make up a password for Grafana}
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/muster.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/muster.yaml:ro
      - ../../dashboards:/etc/muster-dashboards:ro

networks:
  default:
    ipam:
      config:
        # The host is 198.18.2.1. Docker assigns addresses only from ip_range, so that other containers cannot
        # take the fixed addresses of the front ends.
        - subnet: 198.18.2.0/24
          ip_range: 198.18.2.128/25
          gateway: 198.18.2.1

volumes:
  muster:
  postgres:
  prometheus:
  redis:
