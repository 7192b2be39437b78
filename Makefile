PYTHON ?= python3
BIN := .venv/bin

# Debian's and Ubuntu's names. Their own Python comes without venv and headers.
OWN_PYTHON := $(filter /usr/bin/% /bin/%,$(shell command -v $(PYTHON)))
DRAWING := libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri
BASELINES := $(DRAWING) libusb-1.0-0 libgomp1 g++ $(if $(OWN_PYTHON),python3-dev)
PACKAGES_main := $(if $(OWN_PYTHON),python3-venv) $(if $(DISPLAY),,$(DRAWING))
PACKAGES_benchmarks := $(PACKAGES_main) $(BASELINES)
PACKAGES_test := $(PACKAGES_main) $(BASELINES) xvfb xdotool libglx-mesa0

.PHONY: demo test benchmarks

demo: packages-main .venv/.main
	$(BIN)/python apps/liver_demo.py

test: packages-test .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile

benchmarks: packages-benchmarks .venv/.benchmarks
	$(BIN)/python -m benchmarks.wide
	$(BIN)/python -m benchmarks.registration
	$(BIN)/python -m benchmarks.tracking
	$(BIN)/python -m benchmarks.igtl
	$(BIN)/python -m benchmarks.exports
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.completion
	$(BIN)/python -m benchmarks.simulation
	$(BIN)/python -m benchmarks.simulation_felupe
	$(BIN)/python -m benchmarks.ops

.venv/.%: pyproject.toml | packages-%
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".$(if $(filter main,$*),,[$*])"
	touch $@

# Install what is missing, through sudo unless this is root. Other systems are left alone.
packages-%:
	@command -v apt-get >/dev/null || exit 0; \
	missing=$$(for name in $(sort $(PACKAGES_$*)); do \
		dpkg-query --show --showformat='$${db:Status-Status}\n' $$name 2>/dev/null | grep -qx installed || echo $$name; \
	done | xargs); \
	[ -z "$$missing" ] && exit 0; \
	as_root=$$([ $$(id -u) = 0 ] || echo sudo); \
	$$as_root apt-get update --quiet; \
	$$as_root env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends $$missing || \
		{ echo "Have an administrator run: apt-get install $$missing" >&2; exit 1; }
