# `make run` and `make test` install what is missing, then build. Everything they make, apart from
# Debian's packages, goes in .venv/ and build/.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/build/python

EMULATED := LD_LIBRARY_PATH=$(CURDIR)/build/tests/emulator ASAN_OPTIONS=detect_leaks=0 \
  LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
  TENFOLD_CACHE_DIR=$(CURDIR)/build/emulated-kernels
CXX_FILES = $(shell git ls-files '*.c' '*.h' '*.cpp' '*.hpp' '*.cu')
DEVICE ?= $(if $(shell nvidia-smi -L 2>/dev/null),cuda,cpu)

.PHONY: run test lint format bench build build-tests
.NOTPARALLEL:

run: build
	python examples/tour.py

test: build-tests
	build/tests/tenfold_tests --gtest_brief=1
	$(EMULATED) build/tests/tenfold_tests --gtest_brief=1
	$(EMULATED) pytest -q -n auto -m "cuda or emulator"
	pytest -q -n auto

lint: build-tests
	clang-format --dry-run --Werror $(CXX_FILES)
	ruff format --check
	ruff check
	mypy
	python .ci/tidy.py

format: .venv/test.ready
	clang-format -i $(CXX_FILES)
	ruff format

bench: build-tests build/bench/native-$(DEVICE).so
	python bench/run.py --device $(DEVICE) $(ARGS)

build: .venv/run.ready
	cmake -B build -G Ninja -DTENFOLD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python $(CONFIGURE)
	cmake --build build

build-tests: CONFIGURE = -DTENFOLD_TESTS=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
build-tests: .venv/test.ready build

.venv/bin/python:
	packages="g++ git pkgconf libgtest-dev python3-dev python3-venv"; \
	dpkg -s $$packages > /dev/null 2>&1 || { \
	  root=$$([ $$(id -u) = 0 ] || echo sudo); $$root apt-get update && $$root apt-get install -y $$packages; }
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet 'pip>=25.1'

.venv/%.ready: pyproject.toml | .venv/bin/python
	.venv/bin/pip install --quiet --group $*
	touch $@

build/bench/native-cuda.so: bench/native.cu
	mkdir -p $(@D) && nvcc -arch=native -std=c++20 -O3 -Xcompiler -fPIC -shared $< -o $@

build/bench/native-cpu.so: bench/native.cpp
	mkdir -p $(@D) && $(CXX) -march=native -std=c++20 -O3 -pthread -fPIC -shared $< -o $@
