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
