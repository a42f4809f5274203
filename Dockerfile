# docker build -t flumen .
# docker build -t flumen-slim --build-arg FEATURES= .
FROM rust:1.95-bookworm AS build
ARG FEATURES=default
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY scripts/licenses scripts/
RUN cargo build --release --locked -p flumen --no-default-features --features "$FEATURES" \
    && strip -o /flumen target/release/flumen \
    && scripts/licenses --no-default-features --features "$FEATURES" >/THIRD-PARTY-LICENSES

FROM debian:bookworm-slim
# Kerberos is loaded when a configuration needs it. tini reaps what the commands of exec sources leave behind.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgssapi-krb5-2 tini \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/flumen flumen \
    && install -d -m 750 -o flumen -g flumen /var/lib/flumen
COPY --from=build /flumen /usr/local/bin/flumen
COPY --from=build /THIRD-PARTY-LICENSES /usr/local/share/doc/flumen/
COPY LICENSE /usr/local/share/doc/flumen/
# A number, by which Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/flumen
VOLUME /var/lib/flumen
ENTRYPOINT ["tini", "--", "flumen"]
CMD ["agent", "-c", "/etc/flumen", "-n", "a1", "-f", "/etc/flumen/flume.conf", "--state-dir", "/var/lib/flumen/state"]
