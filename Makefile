# Every target does its own set-up. Tests and lints use the release profile, so wasmtime is built once.

WASM := wasm32-wasip2
MODS := --workspace --exclude modhost --target $(WASM) --target-dir target/mods
EXAMPLE_MODS := $(patsubst examples/mods/rust/%,--package %,$(wildcard examples/mods/rust/*))
VENV := .venv/bin
NPM := npm --prefix sdk/typescript
NODE_MODULES := sdk/typescript/node_modules/.package-lock.json

.PHONY: reference build run test lint format bench wasm-target test-mods

build: wasm-target
	cargo build --release --locked

# make run ARGS="network.yaml --port 8701"
run: build
	target/release/modhost run $(ARGS)

test: lint build test-mods
	@scripts/need strace strace
	@scripts/need openssl openssl
	cargo test --release --locked
	$(NPM) test
	$(VENV)/pytest -q

lint: wasm-target .venv/ready $(NODE_MODULES)
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 || rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo clippy --release --locked --all-targets -- -D warnings
	cargo clippy --profile mod --locked --lib --examples $(MODS) -- -D warnings
	$(VENV)/ruff check .
	$(VENV)/mypy examples scripts
	$(NPM) run lint

format: .venv/ready
	cargo fmt --all
	$(VENV)/ruff check --fix-only .

bench: build test-mods .venv/ready
	@scripts/need wrk wrk
	@scripts/need redis-benchmark redis-server
	cargo build --release --locked --example load
	PYTHONPATH=tests/support $(VENV)/python tests/bench/report.py $(ARGS)
	PYTHONPATH=tests/support $(VENV)/python tests/bench/mods.py

# Rewrites docs/mods/ from the built-in mods' manifests.
reference: build .venv/ready
	$(VENV)/python scripts/mod_reference.py

test-mods: wasm-target
	cargo build --profile mod --locked --lib --examples $(EXAMPLE_MODS) --package test-mods --target $(WASM) --target-dir target/mods

wasm-target:
	@test -d "$$(rustc --print target-libdir --target $(WASM))" || rustup target add $(WASM)

.venv/ready: tests/requirements.txt
	python3 -m venv .venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@

$(NODE_MODULES): sdk/typescript/package-lock.json
	@scripts/need npm npm
	$(NPM) ci --no-audit --no-fund
