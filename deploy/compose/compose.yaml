# Runs two front ends behind load balancers, with Redis, Prometheus and Grafana, on a Linux host:
#
#   MUSTER_ADMIN_TOKEN=… GRAFANA_PASSWORD=… docker compose up --build
#
# The balancers use the host's network, so they see the clients' real addresses, and pass them to Muster in
# PROXY protocol headers. The console (9180), Prometheus (9090) and Grafana (3000) listen only on 127.0.0.1.

x-front-end: &front-end
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 20s
  depends_on: [redis]
  ulimits:
    nofile: 65536
  environment:
    MUSTER_CONFIG: /etc/muster.toml
    MUSTER_ADMIN_TOKEN: ${MUSTER_ADMIN_TOKEN:?make up a token of 16 characters or more}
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
  prometheus:
  redis:
