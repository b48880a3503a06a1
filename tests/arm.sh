#!/usr/bin/env bash
# Runs pytest on an emulated ARM Python. It needs Debian 12 with qemu-user, and a first argument
# that names a folder to install that Python in.
set -euo pipefail
mkdir -p "$1/apt/lists/partial" "$1/apt/archives/partial"
root=$(realpath "$1")
shift

if [[ ! -e $root/.installed ]]; then
  # With a state of its own, apt changes nothing on this system.
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$root/apt"
    -o Dir::State="$root/apt" -o Dir::State::status=/dev/null)
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3.11 libstdc++6
  for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  pip=(python3 -m pip install --quiet --target "$root/packages" --only-binary :all:
    --python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64)
  "${pip[@]}" --no-deps torch==2.9.1 # later releases need CUDA's libraries on ARM too
  "${pip[@]}" --constraint constraints.txt transformers numba psutil threadpoolctl pytest \
    jinja2 networkx pydantic sympy
  touch "$root/.installed"
fi
PYTHONPATH=$root/packages qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3.11" \
  -m pytest --noconftest "$@"
