# Needs python3 (3.11 or later, with venv), git, make and g++.
PYTHON ?= python3
PINNED = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
TOOLS = PATH="$(CURDIR)/.venv/bin:$$PATH"
# One worker more than there are cores, since some tests wait for a time-out.
PYTEST = pytest --numprocesses $$(($$(nproc) + 1)) --maxprocesses 8 --dist worksteal $(ARGS)

.PHONY: demo test coverage lint bench programs

demo: .venv-demo/ready
	PATH="$(CURDIR)/.venv-demo/bin:$$PATH" gpusleuth demo

test: .venv/ready programs
	$(TOOLS) $(PYTEST)

coverage: .venv/ready programs
	rm -rf build/coverage
	$(TOOLS) coverage run -m $(PYTEST)
	$(TOOLS) coverage combine --quiet
	$(TOOLS) coverage report

lint: .venv/ready
	$(TOOLS) ruff check .
	$(TOOLS) ruff format --check .
	$(TOOLS) mypy --strict
	$(TOOLS) lint-imports

# ONLY=diff redoes just the sections whose script names start with that.
bench: MORE_PACKAGES = llvm-19-dev clang-16
bench: .venv/ready programs
	.venv/bin/python $(PINNED) --group bench
	$(TOOLS) python benchmarks/page.py $(ONLY)

programs: .venv/ready
	$(TOOLS) scripts/install-test-programs .venv "$(MORE_PACKAGES)"

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python $(PINNED) --editable ".[demo]"
	touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PINNED) --upgrade pip
	.venv/bin/python $(PINNED) --editable ".[all]" --group dev
	touch $@
