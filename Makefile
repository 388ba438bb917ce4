PYTHON ?= python3
RELEASE ?= vllm==0.28.0
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test matrix bench setup

# Build one patched wheel into dist/, and probe that very file against stock.
run: $(READY)
	wheel=$$($(BIN)/backpatch build '$(RELEASE)') && $(BIN)/backpatch test --strict "$${wheel:-$(RELEASE)}"

test: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest -n auto --dist loadfile

# Prove every locked release, then run the tests that need real releases.
matrix: $(READY)
	command -v nvcc >/dev/null || $(BIN)/pip install -c constraints.txt -e '.[nvcc]'
	$(BIN)/backpatch test --strict --junit reports/matrix.xml --html reports/matrix.html
	$(BIN)/pytest -n auto -m releases

bench: $(READY)
	$(BIN)/python benchmarks/build_wheel.py
	$(BIN)/python benchmarks/patch_scaling.py
	$(BIN)/python benchmarks/port_scaling.py
	$(BIN)/python benchmarks/attention.py
	$(BIN)/python benchmarks/repeat_runs.py

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@
