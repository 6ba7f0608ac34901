# `make demo` and `make test` set up all that they need: Debian or Ubuntu packages, a virtual
# environment in .venv, and the pinned clients. They use sudo where they need root.

PYTHON ?= /usr/bin/python3
ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=CI,PATH)
BIN := .venv/bin
COMPILED := $(wildcard bpf/*.[ch]) bpf/build.py daemon/launcher/onlooker.c daemon/launcher/onlooker-main \
	daemon/onlooker/bundle/write_series.c

RUNNING := clang libbpf1 python3-venv
TESTING := bpftool bubblewrap busybox-static chromium cpio curl gcc git golang-go iproute2 kmod \
	libbpfcc libc6-dev mitmproxy patch procps prometheus prometheus-alertmanager qemu-system-x86 \
	ripgrep runc socat strace sudo systemd tmux wget xfsprogs zsh $(if $(shell command -v npm),,npm)
# Ubuntu has no such package.
TESTING += $(if $(wildcard /etc/dpkg/origins/ubuntu),,firefox-esr)

.PHONY: demo test test-thorough test-kernels lint docs bench clean

demo: .venv/installed
	$(BIN)/onlooker demo

test: .venv/developing
	$(ROOT) $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

test-thorough:
	$(MAKE) test ARGS='--thorough $(ARGS)'

test-kernels: .venv/developing
	$(ROOT) $(BIN)/pytest tests/kernels --whole-guests $(ARGS)

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build

docs: .venv/developing
	$(BIN)/python -m tests.docs.reference
	$(BIN)/mkdocs build

bench: .venv/developing
	tools/packages bpftrace time
	$(ROOT) $(BIN)/python -m bench $(ARGS)

clean:
	$(ROOT) rm -rf .venv .cache tests/pinned/node_modules daemon/onlooker/recorder/kernel/objects \
		daemon/launcher/onlooker daemon/onlooker/bundle/libseries.so

# pip compiles nothing in an editable install, and the recorder, being root, writes no bytecode.
.venv/installed: pyproject.toml $(COMPILED)
	tools/packages $(RUNNING)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q daemon
	touch $@

.venv/developing: .venv/installed tests/pinned/package-lock.json Makefile
	tools/packages $(TESTING)
	tools/programs actionlint seaweedfs
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	cd tests/pinned && npm ci --no-audit --no-fund --ignore-scripts
	cd tests/pinned && npm rebuild @anthropic-ai/claude-code
	touch $@
