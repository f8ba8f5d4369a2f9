PYTHON ?= python3
VENV := .venv
EXTRAS := .venv-extras
PIP := -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test test-extras lint docs wheel pins clean

install: $(VENV)/.installed

demo: install
	$(VENV)/bin/python -m experiments.run --dataset=digits --loss=mae

# Each worker has a core, so the libraries' own threads would only wait for each other.
test: install
	OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest -n 2 --dist worksteal

# In an environment of its own, so that `make test` shows that the core needs no extra.
test-extras: $(EXTRAS)/.installed
	$(EXTRAS)/bin/python -m pytest -m extras

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: install
	NO_MKDOCS_2_WARNING=1 $(VENV)/bin/mkdocs build --strict

wheel: install
	$(VENV)/bin/python -m build --wheel

# Needs uv. PyTorch is pinned by hand, since its dependencies differ with the accelerator.
pins:
	echo torch | uv pip compile pyproject.toml --extra dev --extra datasets --extra encoders \
		--extra tensorflow --excludes - --universal --python-version 3.11 \
		--no-annotate --no-header --quiet --output-file constraints.txt
	echo "torch==2.13.0" >> constraints.txt

clean:
	rm -rf $(VENV) $(EXTRAS) .pytest_cache build dist site

$(VENV)/.installed: GROUPS := dev
$(EXTRAS)/.installed: GROUPS := dev,datasets,encoders,tensorflow,torch
%/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cll_jax needs Python 3.11 or later; set PYTHON.")'
	$(PYTHON) -m venv $*
	$*/bin/python $(PIP) --editable '.[$(GROUPS)]'
	touch $@
