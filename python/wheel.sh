#!/usr/bin/env bash
# Builds the source distribution and, from it, a wheel for glibc 2.28 on x86-64. Both go in dist/.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

tools=$work/tools
micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge \
  python=3.12 python-build auditwheel patchelf wheel gxx_linux-64=12 sysroot_linux-64=2.28
export PATH=$tools/bin:$PATH

# C++20 needs a newer libstdc++ than manylinux's, so it is linked in, as are libgcc's conversions.
# Unwinding stays with the system's libgcc_s, which a thread's exit uses.
export CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ LDFLAGS=-static-libstdc++
licenses="/usr/share/common-licenses/GPL-3;$tools/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"
python -m build --outdir "$work/dist" \
  -C cmake.define.CMAKE_CXX_STANDARD_LIBRARIES=-lgcc \
  -C cmake.define.TENFOLD_LICENSES="$licenses"

# That compiler has every binary search its own folder, which anyone could make on a user's machine.
wheel unpack --dest "$work/unpacked" "$work"/dist/*.whl
patchelf --remove-rpath "$work"/unpacked/*/tenfold/*.so
wheel pack --dest-dir "$work" "$work"/unpacked/*

auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir dist "$work"/*.whl
cp "$work"/dist/*.tar.gz dist/
