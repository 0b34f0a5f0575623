.PHONY: build install dist demo demo-kafka demo-postgres lint test test-features test-oracle bench bench-docs
.PHONY: soak soak-simulation soak-referee soak-damage soak-processes soak-fuzz soak-limits
.NOTPARALLEL:

# The servers that a recipe has started are stopped whatever its outcome.
STOP_SERVICES = trap 'tests/services stop' EXIT
LONG_TEST = REDOTRAIL_LONG=1 cargo test --release --locked --workspace --test

build:
	@tests/support/prerequisites
	cargo build --locked --workspace --bins

install:
	@tests/support/prerequisites
	cargo install --locked --path .

# A tarball and a Debian package in target/dist. BINARIES=DIR packs programs that are already built.
dist:
	@tests/support/prerequisites python3
ifndef BINARIES
	cargo build --locked --release --workspace --bins
endif
	packaging/dist $(or $(BINARIES),target/release) target/dist

# With KAFKA_BOOTSTRAP set, it delivers to that broker too.
demo: build
	@target/debug/trail demo

demo-kafka: build
	@started=$$(tests/services start kafka demo) && \
	  KAFKA_BOOTSTRAP=$$(echo "$$started" | sed -n 's/^KAFKA_BOOTSTRAP=//p') target/debug/trail demo
	@echo "The broker goes on running. End it with: tests/services stop kafka demo"

demo-postgres: build
	@tests/services stop postgres demo && rm -rf target/demo-postgres
	@started=$$(tests/services start postgres demo) && eval "$$started" && \
	  export PATH="$(CURDIR)/target/debug:$${PSQL%/*}:$$PATH" PGPASSWORD=test-secret && \
	  server=$$(echo "$$POSTGRES_URL" | sed 's/:test-secret//; s/postgres$$//') && \
	  psql -Xq -c 'CREATE DATABASE shop' -c 'CREATE DATABASE warehouse' "$$POSTGRES_URL" && \
	  examples/live-postgres/run target/demo-postgres "$${server}shop" "$${server}warehouse"
	@echo "The server goes on running, with PGPASSWORD=test-secret. End it with: tests/services stop postgres demo"

lint:
	.ci/lint

test:
	@tests/support/prerequisites python3 sqlite3 chromium time
	$(STOP_SERVICES); cargo test --locked --workspace --no-fail-fast

# The full form of what docs/internals/contributing.md describes.
soak: soak-simulation soak-referee soak-damage soak-processes soak-fuzz soak-limits

soak-simulation:
	REDOTRAIL_SEEDS=0..100000 $(LONG_TEST) simulation -- --nocapture
	REDOTRAIL_SEEDS=0..10000 $(LONG_TEST) operator -- --nocapture
	REDOTRAIL_SEEDS=0..2000 $(LONG_TEST) e2e mining::definitions

soak-referee:
	@tests/support/prerequisites python3 sqlite3
	$(STOP_SERVICES); REDOTRAIL_SEEDS=0..5000 $(LONG_TEST) e2e -- referee:: --skip referee::postgres --skip referee::cascades --test-threads 4
	$(STOP_SERVICES); REDOTRAIL_SEEDS=0..500 $(LONG_TEST) e2e -- referee::postgres referee::cascades

soak-damage:
	$(LONG_TEST) storage
	$(LONG_TEST) e2e damage::

soak-processes:
	@tests/support/prerequisites python3
	$(STOP_SERVICES); REDOTRAIL_KILLS=1000 $(LONG_TEST) e2e -- soak:: pgbench:: --nocapture

soak-fuzz:
	REDOTRAIL_FUZZ_ROUNDS=100 $(LONG_TEST) fuzz

# One at a time, since they measure.
soak-limits:
	@tests/support/prerequisites python3 sqlite3 time
	$(STOP_SERVICES); $(LONG_TEST) e2e limits:: -- --include-ignored --nocapture --test-threads 1

# The builds that `make test` does not make: with no optional part, and with Kerberos.
test-features:
	@tests/support/prerequisites libsasl2-dev
	cargo clippy --locked --workspace --no-default-features -- -D warnings
	cargo test --locked --workspace --no-default-features --test e2e install::
	cargo clippy --locked --workspace --features kerberos -- -D warnings

test-oracle:
	@tests/support/prerequisites
	tests/oracle/run

# STAGES="parse kafka" chooses stages by name.
bench:
	@tests/support/prerequisites time
	$(STOP_SERVICES); cargo bench --locked --workspace --bench stages -- $(STAGES)

# Puts the last benchmark's figures into docs/performance.md and its plot.
bench-docs:
	benches/report.py target/bench/results.json docs/performance.md
