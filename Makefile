# Needs Python 3.11 or later, make and git. What it installs goes into .venv, .tools and .wine.

PYTHON ?= python3
NEWEST_PYTHON ?= 3.15
PYTEST_OPTIONS ?=
WINDOWS_TESTS ?= @tests/windows/files.txt

UV := .tools/bin/uv
SYNC := $(UV) sync --frozen --inexact --no-default-groups
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(CURDIR)/.tools/node/bin:$(PATH)

# One more worker than cores, since a test often waits for a kernel, a server or a browser.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(os.cpu_count() + 1)')
PARALLEL = --numprocesses=$(WORKERS) --maxprocesses=8 --dist=loadfile

# $(call pytest,ENVIRONMENT). Matplotlib's font cache comes first, or a test would see it being built.
pytest = MPLCONFIGDIR=$(1)/var/matplotlib $(1)/bin/python -c 'import matplotlib.font_manager' \
	&& $(1)/bin/python -m pytest $(PARALLEL) $(PYTEST_OPTIONS)

.PHONY: help demo test lint bench dist test-setup test-tools test-newest-python test-ipykernel-6 \
	test-lowest test-colab test-windows

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-20s %s\n", $$1, $$2}'

demo: $(UV) .venv/pyvenv.cfg ## open the quickstart in JupyterLab
	$(SYNC) --group demo
	.venv/bin/jupyter lab $$(test "$$(id -u)" = 0 && echo --allow-root) notebooks/quickstart.ipynb

test: test-setup ## run the tests; those that lack Node 22, Chromium or nginx say so and are skipped
	$(call pytest,.venv)

lint: $(UV) .venv/pyvenv.cfg ## check style, types and import rules; needs Node 20.19
	$(SYNC) --group dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	cd labextension && { test -d node_modules || npm ci; } && npm run check

bench: .venv/pyvenv.cfg .tools/peers/ready ## measure against other servers
	$(SYNC) --group test --compile-bytecode
	.venv/bin/python -m benchmarks

# uv builds the sdist first, and then the wheel from that sdist.
dist: $(UV) ## build the release files into dist, and check them; TAG=v1.2.3 checks that tag too
	rm -rf dist
	$(UV) build --python $(PYTHON)
	$(UV) venv --clear --python $(PYTHON) .tools/$@
	$(UV) pip install --python .tools/$@ dist/*.whl httpx hypothesis pytest pytest-timeout twine
	.tools/$@/bin/twine check --strict dist/*
	RELEASE_TAG=$$TAG RELEASE_WHEEL=$$(echo dist/*.whl) \
		.tools/$@/bin/pytest tests/packaging/release.py tests/packaging/test_wheel.py

test-newest-python: test-tools ## run the tests on NEWEST_PYTHON
	UV_PROJECT_ENVIRONMENT=.tools/$@ $(SYNC) --group test --python $(NEWEST_PYTHON)
	$(call pytest,.tools/$@)

test-ipykernel-6: test-tools ## run the tests on ipykernel 6.29
	UV_PROJECT_ENVIRONMENT=.tools/$@ $(SYNC) --group test --python $(PYTHON)
	$(UV) pip install --python .tools/$@ 'ipykernel==6.29.*'
	$(call pytest,.tools/$@)

# With bounds.txt as constraints, a test tool that needs more than a lower bound fails the install.
# Some tests need a later kernel than Colab's, so the oldest kernel runs only the tests for Colab.
test-lowest: test-tools ## run the tests on the lowest versions that pyproject.toml allows
	$(UV) venv --clear --python $(PYTHON) .tools/$@
	$(UV) pip compile --python .tools/$@ --resolution lowest-direct --no-deps --all-extras --quiet \
		--output-file .tools/$@/bounds.txt pyproject.toml
	$(UV) pip install --python .tools/$@ --resolution lowest-direct --constraints .tools/$@/bounds.txt \
		--editable . --group test-without-agents \
		'python-dateutil>=2.8.2,<3' # the oldest pandas cannot use the zones of a later one
	$(call pytest,.tools/$@) @tests/colab_tests.txt
	$(UV) pip install --python .tools/$@ ipykernel==6.29.5 ipython==8.28.0 jupyter-client==8.6.3
	$(call pytest,.tools/$@) -k 'not test_a_framework_uses'

test-colab: test-tools ## run the tests of serving, sharing and the client beside Colab's versions
	$(UV) venv --clear --python $(PYTHON) .tools/$@
	$(UV) pip install --python .tools/$@ --editable . --requirements tests/colab.txt
	$(call pytest,.tools/$@) @tests/colab_tests.txt

test-windows: WORKERS = auto
test-windows: test-setup ## run tests on Windows' Python, under Wine; needs mmdebstrap, patchelf and micromamba
	tests/windows/run $(PARALLEL) $(PYTEST_OPTIONS) $(WINDOWS_TESTS)

# The wheel is built here, so that no test's time limit has to cover it.
test-setup: .venv/pyvenv.cfg test-tools
	$(SYNC) --group test
	cd tests && ../.venv/bin/python -m support.wheel

test-tools: .tools/servers/ready tests/node_modules/.package-lock.json

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.14,<0.15'
	mkdir -p $(@D) && ln -sf ../uv/bin/uv $@

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --python $(PYTHON) .venv

.tools/peers/ready: benchmarks/peers.txt | $(UV)
	$(UV) venv --clear --python $(PYTHON) $(@D)
	$(UV) pip install --python $(@D) --compile-bytecode --requirements $<
	touch $@

# Only the servers' own commands go on the tests' PATH, and not their environment's python.
.tools/servers/ready: tests/servers.txt | $(UV)
	$(UV) venv --clear --python $(PYTHON) $(@D)/env
	$(UV) pip install --python $(@D)/env --requirements $<
	mkdir -p $(@D)/bin && ln -sf ../env/bin/mcp-server-git ../env/bin/mcp-server-time $(@D)/bin
	touch $@

tests/node_modules/.package-lock.json: tests/package-lock.json
	@if node -e 'process.exit(+(parseInt(process.versions.node) < 22))' 2>/dev/null; \
	then cd tests && npm ci --ignore-scripts; \
	else echo "Node 22 is not on PATH, so the tests that need it will be skipped."; fi
