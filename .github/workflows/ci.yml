name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian has upstream MLIR 22, and 3.11 is the oldest supported Python.
    container: python:3.11-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      # The container's user does not own the checkout, and .ci/run clones it.
      - run: git config --global --add safe.directory '*'
      - run: .ci/run

  commands:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.12", "3.13", "3.14", "3.15"]
    container: python:${{ matrix.python }}
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - run: pip install .
      - run: .ci/commands
