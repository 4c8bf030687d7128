PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu

demo: .venv/.product
	$(BIN)/gridsight demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

gpu: .venv/.development
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/step_speed.py densenet121:128 rfcn_resnet18:16 --ours gridsight gridsight-compiled --steps 30

lint: .venv/.development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.product
