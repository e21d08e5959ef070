PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-lowest-direct test-highest test-older-feast lint pins redis clean

demo: $(VENV)/.installed
	$(BIN)/failsoft demo $(ARGS)

test: $(VENV)/.installed-dev redis
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# Need uv. The same tests on either end of the ranges in pyproject.toml, in place of the pins.
test-lowest-direct test-highest: test-%: redis
	uv venv --quiet --clear --python $(PYTHON) $(VENV)-$*
	uv pip install --quiet --python $(VENV)-$* --resolution $* --editable .
	uv pip install --quiet --python $(VENV)-$* --editable '.[dev]'
	$(VENV)-$*/bin/pytest --numprocesses 2 --dist loadfile $(ARGS)

# Needs uv. FEAST_VERSIONS names other versions than 0.47 and 0.58.
test-older-feast: $(VENV)/.installed-dev redis
	$(BIN)/pytest tests/stores/older_feast.py $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Pins the newest versions that pyproject.toml allows.
pins:
	uv pip compile pyproject.toml --all-extras --universal --python-version $(shell cat .python-version) \
		--upgrade --no-header --no-annotate --quiet --output-file constraints.txt

redis:
	@command -v redis-server >/dev/null || scripts/install-packages redis-server

clean:
	rm -rf $(VENV) $(VENV)-* dist failsoft-demo

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "failsoft needs Python 3.14 or newer. Name one with PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ $(VENV)/.installed
