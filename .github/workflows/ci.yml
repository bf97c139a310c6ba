name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    # Ubuntu's own chromium package is only a stub for a snap.
    container: python:3.11-bookworm
    timeout-minutes: 90
    env:
      # Set this repository variable to torch's CPU index. Its default build brings gigabytes of CUDA libraries.
      PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }}
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('constraints.txt') }}
      - run: .ci/run
