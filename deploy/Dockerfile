# Build from the project's root: docker build -f deploy/Dockerfile -t muster .
# To put the commit in the metric muster_build_info, add:
#   --build-arg MUSTER_COMMIT=$(git rev-parse --short HEAD)
FROM rust:1.95-trixie AS build
ARG MUSTER_COMMIT
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/muster && mkdir /data

FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /source/target/release/muster /usr/local/bin/muster
COPY --from=build --chown=65532:65532 /data /var/lib/muster
USER 65532:65532
ENV MUSTER_DATA_DIR=/var/lib/muster
VOLUME /var/lib/muster
EXPOSE 8080/tcp 8443/tcp 8443/udp 18444/udp 27950/udp
HEALTHCHECK --interval=10s --start-period=60s CMD ["muster", "health"]
ENTRYPOINT ["muster"]
