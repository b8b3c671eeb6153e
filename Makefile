VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint wheel-check bench overview

demo: $(VENV)/.plain
	@mkdir -p build
	$(BIN)/snapgp fit examples/reaction.csv --target yield -o build/reaction.snapgp
	$(BIN)/snapgp predict build/reaction.snapgp examples/planned.csv

test: lint
	$(BIN)/pytest
	$(MAKE) wheel-check

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: $(VENV)/.dev
	bash .ci/check-wheel $(BIN)/python

# make bench DATA=folder/of/csv/files
bench: $(VENV)/.bench
	for name in fit predict resources posterior mcmc auto series published likelihoods outputs \
			scale structure deep; do \
		$(BIN)/python benchmarks/$$name.py --data $(DATA) || exit; \
	done
	$(BIN)/python benchmarks/fit.py --data $(DATA) --threads 0 --splits 1
	$(BIN)/python benchmarks/optimise.py
	$(BIN)/python benchmarks/optimise.py --two-objectives
	$(BIN)/python benchmarks/quadrature.py
	for part in many bayes growth experts iterative; do \
		$(BIN)/python benchmarks/parallel.py $$part --data $(DATA) || exit; \
	done
	$(BIN)/python benchmarks/cli.py

overview: $(VENV)/.bench
	$(BIN)/python benchmarks/overview.py

$(BIN)/pip:
	python3 -m venv $(VENV)

$(VENV)/.plain: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@
