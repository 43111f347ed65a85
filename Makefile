# Each target sets up what it needs: uv, then the locked environment.
UV := .tools/uv/bin/uv
BIN := .venv/bin
DATA ?= ../shared/data
PEERS ?= ../shared/peers

.PHONY: demo serve test lint generate bench bench-all

demo: .venv/installed
	$(BIN)/tellwhy demo $(ARGS)

serve: .venv/installed
	$(BIN)/tellwhy serve $(ARGS)

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

generate: .venv/installed
	$(BIN)/python -m scripts.generate

# A peer is any command that docs/benchmarks.md describes. Run these on an otherwise idle machine.
BENCH = $(BIN)/python -m benchmarks.$(1) --data $(DATA)
PIPELINE_PEER ?= $(UV) run $(PEERS)/pipeline.py $(DATA)/oulad --stack fastest
SERVING_PEER ?= $(UV) run $(PEERS)/serving.py
STUDY_PEER ?= $(UV) run $(PEERS)/study_steps.py 8103

bench: .venv/installed
	$(call BENCH,accuracy)
	$(call BENCH,pipeline) --peer "$(PIPELINE_PEER)"
	$(call BENCH,serving) --peer "$(SERVING_PEER)"

bench-all: bench
	$(call BENCH,study_steps) --peer "$(STUDY_PEER)"
	for name in analysis imports sync starter monitoring features fairness monitoring advising tutoring shapes load scale sync faults; do \
		$(call BENCH,$$name) || exit; \
	done

$(UV):
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

.venv/installed: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --locked --compile-bytecode
	touch $@
