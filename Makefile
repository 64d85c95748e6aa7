PYTHON ?= python3

.PHONY: demo test lint

demo: .venv/.installed-run
	.venv/bin/python examples/demo.py

test: .venv/.installed-test
	.venv/bin/python -m pytest -n $$(($$(nproc) + 1)) --dist loadgroup

lint: .venv/.installed-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.installed-run: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@
