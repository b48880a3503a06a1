name: Each system

on: [push, pull_request]

permissions:
  contents: read

jobs:
  kernels:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --constraint constraints.txt . pytest
      - run: python -m pytest --noconftest tests/unit/test_kernels.py
      - run: token-surprise check --model HuggingFaceTB/SmolLM2-135M-Instruct --device cpu
      - run: python -m tests.first_run
