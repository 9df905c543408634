PYTHON ?= python3
VENV ?= .venv
# The extra for this machine's GPU. `make serve CUDA=` does without.
ifeq ($(origin CUDA),undefined)
CUDA := $(shell deploy/cuda-extra.sh)
endif
# More extras, such as `make serve EXTRAS=chronos ARGS='--model amazon/chronos-bolt-small'`.
EXTRAS ?=
ARGS ?=
# The linter of the page's code, which .ci/install-programs installs.
BIOME ?= $(firstword $(wildcard build/tools/bin/biome) biome)

BIN := $(VENV)/bin
comma := ,
space := $() $()
# cuDF brings pins of its own, which are older than ours.
CONSTRAINTS := $(if $(CUDA),,--constraint constraints.txt)
installed = $(VENV)/installed-$(subst $(space),+,$(sort base $(subst $(comma), ,$(CUDA) $(EXTRAS) $(1))))

.PHONY: serve loadtest test lint
.PRECIOUS: $(VENV)/installed-%

serve: $(call installed)
	exec $(BIN)/evenstep serve $(ARGS)

loadtest: $(call installed,loadtest)
	exec $(BIN)/python -m loadtest $(ARGS)

test: $(call installed,dev)
	$(BIN)/pytest $(ARGS)

lint: $(call installed,dev)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install $(CONSTRAINTS) --editable '.$(subst [],,[$(subst $(space),$(comma),$(filter-out base,$(subst +, ,$*)))])'
	touch $@
