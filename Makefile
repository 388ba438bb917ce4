PYTHON ?= python3
RELEASE ?= vllm==0.28.0
# What narrows `make matrix`: options such as --first-and-last, and pytest's markers.
CELLS ?=
RELEASE_TESTS ?= releases
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test matrix bench test-gpu bench-gpu setup

# Build one patched wheel into dist/, and probe that very file against stock.
run: $(READY)
	wheel=$$($(BIN)/backpatch build '$(RELEASE)') && $(BIN)/backpatch test --strict "$${wheel:-$(RELEASE)}"

# In the files' order, the long compilations begin early. Bytecode keeps the rewritten asserts.
test: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --num-workers auto
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder

# Prove every locked release, then run the tests that need real releases.
matrix: $(READY)
	command -v nvcc >/dev/null || $(BIN)/pip install -c constraints.txt -e '.[nvcc]'
	$(BIN)/backpatch test --strict $(CELLS) --junit reports/matrix.xml --html reports/matrix.html
	$(BIN)/pytest -n auto -m '$(RELEASE_TESTS)'

bench: $(READY)
	$(BIN)/python benchmarks/build_wheel.py
	$(BIN)/python benchmarks/patch_scaling.py
	$(BIN)/python benchmarks/port_scaling.py
	$(BIN)/python benchmarks/queue_scaling.py
	$(BIN)/python benchmarks/merge_scaling.py
	$(BIN)/python benchmarks/attention.py
	$(BIN)/python benchmarks/repeat_runs.py

# These two use $(PYTHON) as it is, since a GPU machine has a torch of its own.
test-gpu:
	$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU")'
	PYTHONPATH=kernels PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OMP_NUM_THREADS=1 \
		$(PYTHON) -m pytest -p xdist.plugin -n auto --maxprocesses 16 --dist worksteal tests/kernels

bench-gpu:
	mkdir -p reports
	PYTHONPATH=kernels $(PYTHON) benchmarks/gpu_speed.py --json reports/gpu.json --plot reports/gpu.png

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@
