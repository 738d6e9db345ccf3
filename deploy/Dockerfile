# From the repository's root:
#   docker build --file deploy/Dockerfile --target coordinator --tag toki-coordinator .
#   docker build --file deploy/Dockerfile --target worker --tag toki-worker .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package toki

FROM debian:bookworm-slim AS coordinator
RUN useradd --uid 10001 --create-home --home-dir /var/lib/toki toki
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/toki /usr/local/bin/
USER 10001
ENV TOKI_HOME=/var/lib/toki/home
VOLUME /var/lib/toki
EXPOSE 7420
ENTRYPOINT ["toki", "coordinator"]
CMD ["--listen", "0.0.0.0:7420"]

FROM rust:1.95-bookworm AS nextest
RUN cargo install --locked --version 0.9.143 cargo-nextest

# This image has rustup, nextest, Git and a C compiler. Extend it to add what your projects need.
FROM rust:1.95-bookworm AS worker
RUN rustup component add clippy rustfmt \
    && useradd --uid 10001 --create-home --home-dir /var/lib/toki toki \
    && chown --recursive toki /usr/local/rustup
COPY --from=nextest /usr/local/cargo/bin/cargo-nextest /usr/local/bin/
COPY --from=build /source/target/release/toki /usr/local/bin/
USER 10001
# Keep downloaded crates on the same volume as the workspaces that are built from them.
ENV TOKI_HOME=/var/lib/toki/home CARGO_HOME=/var/lib/toki/cargo
VOLUME /var/lib/toki
ENTRYPOINT ["toki", "worker"]
