# `make run` and `make test` install what is missing, then build. Everything they make, apart from
# Debian's packages, goes in .venv/ and build/.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/build/python

EMULATED := LD_LIBRARY_PATH=$(CURDIR)/build/tests/emulator ASAN_OPTIONS=detect_leaks=0 \
  LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
  TENFOLD_CACHE_DIR=$(CURDIR)/build/emulated-kernels
# The crate links the library that is built here.
CARGO := cd rust && PKG_CONFIG_PATH=$(CURDIR)/build/prefix/lib/pkgconfig CARGO_TARGET_DIR=$(CURDIR)/build/rust cargo
CXX_FILES = $(shell git ls-files '*.c' '*.h' '*.cc' '*.cpp' '*.hpp' '*.cu')
APT := root=$$([ $$(id -u) = 0 ] || echo sudo); $$root apt-get update && $$root apt-get install -y
ARCH ?= native
DEVICE ?= $(if $(shell nvidia-smi -L 2>/dev/null),cuda,cpu)

.PHONY: run test fuzz sanitize lint format docs wheel bench build build-tests crate
.NOTPARALLEL:

run: build
	python bench/tour.py

test: build-tests crate
	$(CARGO) test --quiet
	build/tests/tenfold_tests --gtest_brief=1
	$(EMULATED) build/tests/tenfold_tests --gtest_brief=1
	$(EMULATED) build/rust/debug/examples/sumcheck cuda
	$(EMULATED) pytest -q -n auto --dist worksteal -m "cuda or emulator"
	pytest -q -n auto --dist worksteal

# A short, seeded run of the fuzzer. It shares a build with `sanitize`.
FUZZ ?= -seed=1 -runs=10000
fuzz: .venv/run.ready
	$(call instrumented,address,$(ADDRESS),fuzz_parsers)
	cd build/address && tests/fuzz_parsers -len_control=0 -max_len=200 -timeout=20 -verbosity=0 -print_funcs=0 $(FUZZ)

# The host side under sanitizers, with an emulated GPU.
sanitize: .venv/run.ready
	$(call sanitized,thread,thread)
	$(call sanitized,address,$(ADDRESS))

ADDRESS := address,undefined,fuzzer-no-link
# Takes a folder, sanitizers and targets.
define instrumented
CXX=clang++ cmake -B build/$(1) -G Ninja -DCMAKE_BUILD_TYPE=Debug "-DCMAKE_CXX_FLAGS_DEBUG=-g1 -march=native" \
  -DTENFOLD_TESTS=ON -DTENFOLD_SANITIZERS=$(2)
cmake --build build/$(1) --target $(3)
endef
define sanitized
$(call instrumented,$(1),$(2),emulator tenfold_tests)
LD_LIBRARY_PATH=$(CURDIR)/build/$(1)/tests/emulator TENFOLD_CACHE_DIR=$(CURDIR)/build/plain-kernels \
  build/$(1)/tests/tenfold_tests --gtest_brief=1
endef

lint: build-tests crate
	clang-format --dry-run --Werror $(CXX_FILES)
	ruff format --check
	ruff check
	mypy
	$(CARGO) fmt --check
	$(CARGO) clippy --quiet --all-targets -- --deny warnings
	python .ci/tidy.py

format: .venv/test.ready
	clang-format -i $(CXX_FILES)
	ruff format
	$(CARGO) fmt

# The manual and the reference, in build/docs. A warning is an error.
docs: build-tests
	command -v doxygen > /dev/null || { $(APT) doxygen; }
	python docs/operations.py > build/operations.md && mv build/operations.md docs/
	doxygen docs/Doxyfile
	sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs

wheel:
	python/wheel.sh

bench: build-tests build/bench/native-$(DEVICE).so
	python bench/run.py --device $(DEVICE) $(ARGS)

build: .venv/run.ready
	cmake -B build -G Ninja -DTENFOLD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python $(CONFIGURE)
	cmake --build build

build-tests: CONFIGURE = -DTENFOLD_TESTS=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
build-tests: .venv/test.ready build

crate: build-tests
	cargo clippy --version > /dev/null 2>&1 || { $(APT) cargo rust-clippy rustfmt; }
	cmake --install build --prefix build/prefix > /dev/null

.venv/bin/python:
	packages="g++ clang libclang-rt-dev git pkgconf libgtest-dev python3-dev python3-venv"; \
	dpkg -s $$packages > /dev/null 2>&1 || { $(APT) $$packages; }
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet 'pip>=25.1'

.venv/%.ready: pyproject.toml | .venv/bin/python
	.venv/bin/pip install --quiet --group $*
	touch $@

build/bench/native-cuda.so: bench/native.cu .venv/bench.ready
	mkdir -p $(@D) && nvcc -arch=$(ARCH) -I $$(echo .venv/lib/*/site-packages/nvidia/cu13/include/cccl) \
	  -std=c++20 -O3 -Xcompiler -fPIC -shared $< -o $@

build/bench/native-cpu.so: bench/native.cpp
	mkdir -p $(@D) && $(CXX) -march=native -std=c++20 -O3 -pthread -fPIC -shared $< -o $@
