PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test benchmarks graphics

demo: .venv/.main graphics
	$(BIN)/python apps/liver_demo.py

test: .venv/.test graphics
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile

benchmarks: .venv/.benchmarks
	$(call system_library,libusb-1.0.so.0,libusb-1.0-0)
	$(BIN)/python -m benchmarks.registration
	$(BIN)/python -m benchmarks.tracking
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.simulation
	$(BIN)/python -m benchmarks.simulation_felupe
	$(BIN)/python -m benchmarks.ops

# Pictures without a display are drawn through EGL.
graphics:
	$(if $(DISPLAY),,$(call system_library,libEGL_mesa.so.0,libegl1 libgl1 libgl1-mesa-dri))

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.main: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[$*]"
	touch $@

# On Debian and Ubuntu, install packages ($2) unless a library ($1) is there.
define system_library
@if command -v apt-get >/dev/null && ! /sbin/ldconfig -p | grep -q $1; then \
	as_root=$$([ $$(id -u) = 0 ] || echo sudo); \
	$$as_root apt-get update && $$as_root apt-get install -y $2; \
fi
endef
