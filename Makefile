# A thin front for the `workbench` command. `make` lists the targets.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEVELOPING := .venv/.developing
# These wait on a live page, so they run alone.
IN_BROWSER := tests/dashboards/test_browser.py tests/dashboards/test_data_page.py

# Values reach the shell through its environment, so spaces and quotes in a path stay text.
export DATA LIMIT ENCODERS REPEATS PORT BENCH

.PHONY: help install features sql dashboard reproduce test lint bench constraints

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

install: $(INSTALLED) ## Create .venv with the pinned packages that the workbench needs

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 15) else \
		"The pinned packages need Python 3.11 to 3.14. Name one, as in: make PYTHON=python3.12")'
	@$(PYTHON) -c 'import platform as p, sys; sys.exit(None if (p.system(), p.machine()) != ("Darwin", "x86_64") else \
		"PyTorch has no build for Intel Macs. On Apple silicon, name a native Python with PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable .
	@touch $@

$(DEVELOPING): $(INSTALLED)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@

features: $(INSTALLED) ## Embed images and store the standard runs (DATA=folder LIMIT=2000 ENCODERS="clip-b32 resnet18")
	@$(BIN)/workbench features $${DATA:+"$$DATA"} $${LIMIT:+--limit "$$LIMIT"} \
		$$(for encoder in $$(echo "$$ENCODERS" | tr , ' '); do echo --encoder "$$encoder"; done)

sql: $(INSTALLED) ## Open the results in DuckDB's shell
	@$(BIN)/workbench shell

dashboard: $(INSTALLED) ## Open the dashboard (PORT=8501)
	@$(BIN)/workbench dashboard $${PORT:+--port "$$PORT"}

reproduce: $(INSTALLED) ## Run the three reference studies (DATA=folder REPEATS=3)
	@$(BIN)/workbench study all $${DATA:+--source "$$DATA"} $${REPEATS:+--repeats "$$REPEATS"}

test: $(DEVELOPING) ## Run the tests (WORKBENCH_TEST_DATA=folder adds those on real images)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(IN_BROWSER:%=--ignore %)
	$(BIN)/pytest $(IN_BROWSER)

lint: $(DEVELOPING) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(DEVELOPING) ## Measure the figures of docs/performance.md (DATA=folder BENCH="extraction heads")
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps openvino # without its telemetry package
	$(BIN)/python -m benchmarks $$BENCH $${DATA:+--data "$$DATA"}

constraints: $(DEVELOPING) ## Pin what .venv holds now. Packages that torch pins itself are left to it
	$(BIN)/python -m pip freeze --exclude-editable | grep -v -E '^(nvidia-|cuda-|triton)' > constraints.txt
