# Build it from the root of the checkout: docker build -f deploy/Dockerfile -t redotrail .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --workspace --bins \
  && install -D -t /out/usr/local/bin target/release/extract target/release/replicat target/release/trail \
  && install -d /home-folder

# It has the C library, OpenSSL and the public authorities, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out /
COPY --from=build --chown=65532:65532 /home-folder /var/lib/redotrail
USER 65532:65532
WORKDIR /var/lib/redotrail
ENV REDOTRAIL_LOG_FORMAT=json
CMD ["trail", "--help"]
