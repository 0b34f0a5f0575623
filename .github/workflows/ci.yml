name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - uses: taiki-e/install-action@v2
        with:
          tool: cargo-deny@0.19
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  oracle:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        driver: [built-in, client-library]
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Make room for Oracle's image
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Install Oracle Instant Client
        if: matrix.driver == 'client-library'
        run: |
          sudo apt-get update
          sudo apt-get install -y libaio1t64
          curl -fsSL -o /tmp/client.zip https://download.oracle.com/otn_software/linux/instantclient/instantclient-basiclite-linuxx64.zip
          sudo unzip -q /tmp/client.zip -d /opt/oracle
          client=$(echo /opt/oracle/instantclient_*)
          # The client asks for libaio by the name that it had before Ubuntu 24.04.
          sudo ln -s /usr/lib/x86_64-linux-gnu/libaio.so.1t64 "$client/libaio.so.1"
          echo "LD_LIBRARY_PATH=$client" >>"$GITHUB_ENV"
      - run: make test-oracle

  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - run: make test-features
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist/

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    defaults:
      run:
        working-directory: deploy
    steps:
      - uses: actions/checkout@v4
      - uses: hadolint/hadolint-action@v3.1.0
        with:
          dockerfile: deploy/Dockerfile
      - run: openssl rand -hex 16 >password
      - run: docker compose build extract
      - run: docker compose up --detach --no-build
      - name: The rows reach Kafka
        run: |
          docker compose exec -T kafka /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:9092 \
            --topic shop.public.orders --from-beginning --isolation-level read_committed --max-messages 20 --timeout-ms 120000 >rows
          test "$(wc -l <rows)" = 20
          curl --fail http://127.0.0.1:9811/health
      - if: always()
        run: docker compose logs
