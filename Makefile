PYTHON ?= python3
DEVICE ?= cuda
RESULT ?= build/gpu.md
BIN := .venv/bin
PROTO_BIN := .venv-proto/bin
TOOLS_BIN := .venv-tools/bin
# tests/schedule.py chooses the number of workers, and puts the longest tests first.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup --no-loadscope-reorder

# Without bytecode, each process that the tests start would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-fast test-oldest test-clusters pytest lint style types format reference docs proto proto-check benchmark wheels gpu k8s tools

install: .venv/installed

demo: install
	$(BIN)/repertory train cartpole-ppo

test: style proto-check
	$(MAKE) --no-print-directory --jobs 2 pytest types docs

test-fast: .venv/installed-dev
	$(PYTEST) -m "not slow"

# The quick tests again, with every dependency at the lower bound that pyproject.toml gives it.
test-oldest: .venv-oldest/installed
	$(subst $(BIN),.venv-oldest/bin,$(PYTEST)) -m "not slow"

# The real image, a kubelet in QEMU, and Slurm. It needs root; CONTRIBUTING.md lists the programs.
test-clusters: .venv/installed-dev tools
	PATH="$(CURDIR)/$(TOOLS_BIN):$$PATH" CI=true $(BIN)/pytest -v --timeout 5400 tests/clusters

pytest: .venv/installed-dev
	PATH="$(CURDIR)/$(TOOLS_BIN):$$PATH" $(PYTEST) -rs --durations 10

lint: style types

style: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache

types: .venv/installed-dev
	$(BIN)/mypy

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

reference: .venv/installed-dev
	$(BIN)/python -m tools.reference

docs: .venv/installed-dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks

wheels:
	$(PYTHON) -m tools.wheels fetch $(FOR_PYTHON:%=--for-python %) $(if $(WITH_TORCH),--with-torch)

# It needs no network, only the wheels.
gpu:
	$(PYTHON) -m tools.wheels install
	.venv-gpu/bin/python -m benchmarks.gpu --device $(DEVICE) --out "$(RESULT)"

k8s: install
	rm -rf k8s/base k8s/overlays/cpu k8s/overlays/gpu
	$(BIN)/python -m repertory.deploy.k8s k8s

tools: $(TOOLS_BIN)/actionlint examples/node/node_modules .venv-unity/installed

protoc = PATH="$(CURDIR)/$(PROTO_BIN):$$PATH" $(PROTO_BIN)/python -m grpc_tools.protoc -I proto \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1) \
	proto/repertory/v1/*.proto && rm $(foreach name,experience run weights,$(1)/repertory/v1/$(name)_pb2_grpc.*) \
	$(1)/repertory/v1/pace_pb2_grpc.*

proto: .venv-proto/installed
	$(call protoc,.)

proto-check: .venv-proto/installed
	rm -rf build/proto && mkdir -p build/proto
	$(call protoc,build/proto)
	diff -r -x __init__.py -x __pycache__ build/proto/repertory/v1 repertory/v1

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Repertory needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed

.venv-oldest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	grep -oE '"[a-z0-9.-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(@D)/bounds.txt
	$(@D)/bin/pip install --quiet -c $(@D)/bounds.txt -e '.[dev]'
	touch $@

.venv-proto/installed: proto/requirements.txt
	$(PYTHON) -m venv .venv-proto
	$(PROTO_BIN)/pip install --quiet -r proto/requirements.txt
	touch $@

examples/node/node_modules: examples/node/package-lock.json | $(TOOLS_BIN)/actionlint
	PATH="$(CURDIR)/$(TOOLS_BIN):$$PATH" npm ci --silent --prefix examples/node

# mlagents-envs needs its own Python. Its Gym and PettingZoo are left out, since the bridge imports
# neither. It waits for the other tools, which share micromamba's cache.
.venv-unity/installed: | $(TOOLS_BIN)/actionlint
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge python=3.10.12 pip
	$(@D)/bin/pip install --quiet --only-binary :all: --no-deps mlagents-envs==1.1.0 \
		grpcio==1.48.2 grpcio-tools==1.48.2 protobuf==3.20.3 numpy==1.23.5 pillow six 'setuptools<81'
	touch $@

$(TOOLS_BIN)/actionlint:
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches the tests' tools." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-tools" --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd docker-compose buf grpcurl nodejs coredns seaweedfs actionlint
