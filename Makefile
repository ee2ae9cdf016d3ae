PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements/pinned.txt
LABEL_TOOLS := .venv-label-tools/datumaro/.installed .venv-label-tools/label-studio-sdk/.installed

.PHONY: demo test test-slow lint docs benchmark-loader benchmark-simulator reconstruction-weights

demo: $(VENV)/.run
	$(BIN)/mmevent demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: $(VENV)/.dev $(LABEL_TOOLS) .venv-teachers/.installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs

# Makes the shipped weights anew. Another number of threads would round differently.
reconstruction-weights: $(VENV)/.run
	OMP_NUM_THREADS=1 $(BIN)/mmevent train reconstruction --work-dir work_dirs/reconstruction
	$(BIN)/python tools/ship_reconstruction.py work_dirs/reconstruction

$(VENV)/.run: setup.py requirements/pinned.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable ".[lite]"
	touch $@

# supervision needs PyAV only for videos, and PyAV's wheels hold codecs under the GPL. So it comes without that.
$(VENV)/.dev: $(VENV)/.run
	$(INSTALL) --editable ".[lite,onnx,dev,docs]"
	$(INSTALL) --no-deps supervision pydeprecate defusedxml
	touch $@

# The labelling tools' libraries need another build of OpenCV than ours, and two versions of Pillow. Each lives alone.
.venv-label-tools/%/.installed: requirements/label-tools.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --constraint $< $*
	touch $@

# MMEngine imports transformers wherever it is installed, which slows every test. The tests that need it add this folder.
.venv-teachers/.installed: requirements/teachers.txt | $(VENV)/.dev
	rm -rf $(@D)
	mkdir $(@D)
	$(BIN)/pip install --quiet --no-compile --no-deps --target $(@D) --requirement $<
	touch $@

# The peers need torchvision and are no dependencies of the package, so they get an environment of their own.
benchmark-loader: .venv-peers/.peers
	.venv-peers/bin/python tools/benchmarks/loader.py

benchmark-simulator: .venv-peers/.peers
	.venv-peers/bin/python tools/benchmarks/simulator.py

.venv-peers/.peers: setup.py requirements/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement requirements/peers.txt --editable ".[lite]"
	touch $@
