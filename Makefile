# Every target does its own set-up. Tests and lints use the release profile, so wasmtime is built once.

WASM := wasm32-wasip2
FOR_WASM := --target $(WASM) --target-dir target/mods
EXAMPLE_MODS := $(patsubst examples/mods/rust/%,--package %,$(wildcard examples/mods/rust/*))
VENV := .venv/bin
NPM := npm --prefix sdk/typescript
NATS := target/nats/nats-server
NODE_MODULES := sdk/typescript/node_modules/.package-lock.json

.PHONY: build run dist test soak test-model test-install lint format bench reference wasm-target test-mods browser
.PHONY: lint-rust lint-python lint-typescript test-tools

build: wasm-target
	cargo build --release --locked

# make run ARGS="network.yaml --port 8701"
run: build
	target/release/modhost run $(ARGS)

# A tarball and a wheel, in dist/.
dist: build target/maturin/ready
	rm -rf dist && mkdir -p dist/modhost/completions
	target/maturin/bin/maturin build --release --strip --out dist
	cp -r target/release/modhost README.md docs dist/modhost/
	strip dist/modhost/modhost
	for shell in bash fish zsh; do target/release/modhost completions $$shell > dist/modhost/completions/modhost.$$shell; done
	tar -C dist -czf dist/$$(target/release/modhost --version | tr ' ' -)-$$(uname -m)-linux.tar.gz modhost
	rm -r dist/modhost

# The tools are fetched while cargo compiles.
test:
	$(MAKE) --jobs lint test-tools
	$(MAKE) --jobs build test-mods
	cargo build --release --locked --example embedded --test all
	cargo test --release --locked --test all
	MODHOST=$(CURDIR)/target/release/modhost cargo test --release --locked --package built-in-tests
	$(NPM) test
	$(VENV)/pytest -q --numprocesses 3 --dist loadfile
	$(VENV)/pytest -q --numprocesses 3 --dist loadfile --through-follower tests/conformance

# The tests of faults, for a hundred times as long.
soak: build test-mods .venv/ready
	@scripts/need strace strace
	SOAK=100 cargo test --release --locked --test all -- power_loss parsers
	SOAK=100 $(VENV)/pytest -q tests/blackbox/test_faults.py tests/blackbox/test_overload.py tests/blackbox/test_fuzz.py

# The assistant against a real model server and a real browser. It needs micromamba, and downloads 1 GB.
test-model: build .venv/ready browser target/model/model.gguf
	@scripts/need chromedriver chromium-driver
	$(VENV)/pytest -q tests/model

# Installs from the wheel and from git, outside the checkout, and makes a mod in each language with each.
test-install: dist .venv/ready
	$(VENV)/pytest -q -s tests/install

lint: lint-rust lint-python lint-typescript

lint-rust: wasm-target
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 || rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo clippy --release --locked --all-targets -- -D warnings
	cargo clippy --profile mod --locked --lib --examples --workspace --exclude modhost $(FOR_WASM) -- -D warnings
	cargo clippy --profile mod --locked --tests --package built-in-tests --package greeter $(FOR_WASM) -- -D warnings

lint-python: .venv/ready
	$(VENV)/ruff check .
	$(VENV)/mypy examples scripts sdk/python
	$(VENV)/mypy templates/python/mod.py

lint-typescript: $(NODE_MODULES)
	$(NPM) run lint

format: .venv/ready
	cargo fmt --all
	$(VENV)/ruff check --fix-only .

bench: build test-mods .venv/ready $(NATS)
	@scripts/need wrk wrk
	@scripts/need redis-benchmark redis-server
	cargo build --release --locked --example load
	PYTHONPATH=tests/support $(VENV)/python tests/bench/report.py $(ARGS)
	PYTHONPATH=tests/support $(VENV)/python tests/bench/scale.py
	PYTHONPATH=tests/support $(VENV)/python tests/bench/mods.py
	PYTHONPATH=tests/support $(VENV)/python tests/bench/python_memory.py

# Rewrites docs/mods/ from the built-in mods' manifests.
reference: build .venv/ready
	$(VENV)/python scripts/mod_reference.py

test-mods: wasm-target
	cargo build --profile mod --locked --lib --examples $(EXAMPLE_MODS) --package test-mods $(FOR_WASM)

test-tools: browser $(NATS)
	@scripts/need strace strace
	@scripts/need openssl openssl
	@scripts/need curl curl

browser:
	@scripts/need chromium chromium

$(NATS):
	scripts/nats-server $(@D)

target/maturin/ready:
	python3 -m venv target/maturin
	target/maturin/bin/pip install --quiet 'maturin>=1.17,<2'
	touch $@

target/model/model.gguf: tests/model/convert.py
	micromamba create --yes --quiet --prefix $(CURDIR)/target/model/llama --channel conda-forge 'llama.cpp=*=cpu*'
	python3 -m venv target/model/venv
	target/model/venv/bin/pip install --quiet gguf huggingface_hub
	target/model/venv/bin/python $< $@

wasm-target:
	@test -d "$$(rustc --print target-libdir --target $(WASM))" || rustup target add $(WASM)

.venv/ready: tests/requirements.txt
	python3 -m venv .venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@

$(NODE_MODULES): sdk/typescript/package-lock.json
	@scripts/need npm npm
	$(NPM) ci --no-audit --no-fund
