PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: demo test lint bench chaos

demo: .venv/installed
	$(BIN)/argos demo

test: .venv/installed-dev
	$(BIN)/python -m compileall -q argos_site orders sentinel notify warehouse  # the tests start many processes
	$(BIN)/pytest -n 4
	TEST_ON_POSTGRES=1 $(BIN)/pytest -n 3 -m "django_db and not system"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/argos makemigrations --check --dry-run

chaos: .venv/installed-dev
	TEST_CHAOS_PURCHASES=20000 $(BIN)/pytest --capture=no tests/system/test_chaos.py
	TEST_STRIPE_CHECKOUTS=2000 $(BIN)/pytest --capture=no tests/system/test_stripe_chaos.py
	TEST_CLUSTER=1 $(BIN)/pytest --capture=no tests/system/test_broker_cluster.py
	TEST_WITHOUT_REDIS=1 $(BIN)/pytest --capture=no tests/system/test_scale_out_drops.py

bench: .venv/installed-dev
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[bench]'
	$(BIN)/python -m bench $(ROWS)

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev]'
	touch $@
