PYTHON ?= python3
BIN := .venv/bin
DEVICE ?= cpu

.PHONY: install demo kernels test test-slow test-docs test-oldest test-browser test-cluster test-slurm test-aws lint docs bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/gensweep run quickstart
	$(BIN)/gensweep report quickstart

# The kernels are compiled first, or each of pytest's processes would compile them for itself.
kernels: install
	export GENSWEEP_CACHE=$$(mktemp -d); printf 'seq2seq\nmultimodal\n' | \
	  xargs -P 2 -I TASK $(BIN)/gensweep train TASK --preset tiny >/dev/null 2>&1; rm -r $$GENSWEEP_CACHE

test: kernels
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal

test-slow: kernels
	$(BIN)/python -m pytest -m slow --ignore tests/test_docs.py --ignore tests/test_every_library.py --numprocesses 3 --dist worksteal

test-docs: kernels
	$(BIN)/python -m pytest -m slow tests/test_docs.py

# They go in a folder of their own, which stands in front of the usual ones.
.venv/oldest: .venv/installed
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-warn-conflicts --target $@ $$($(BIN)/python tests/oldest.py)

test-oldest: .venv/oldest
	PYTHONPATH=$$PWD/.venv/oldest NUMBA_CACHE_DIR=$$PWD/.venv/oldest/numba-cache \
	  $(BIN)/python -m pytest -m slow tests/test_every_library.py

test-browser: install
	$(BIN)/python -m pytest -m browser tests/search/results/test_in_a_browser.py tests/search/watching

test-cluster: install
	$(BIN)/python -m pytest -m cluster tests/search/cluster/test_lab.py

test-slurm: install
	$(BIN)/python -m pytest -m cluster tests/search/cluster/test_slurm_lab.py

test-aws: install
	$(BIN)/python -m pytest -m cluster tests/search/cluster/test_moto.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd .links && ../$(BIN)/lint-imports ../pyproject.toml --no-cache

docs: install
	$(BIN)/mkdocs build

bench: install
	$(BIN)/python benchmarks/speed.py --device $(DEVICE)
