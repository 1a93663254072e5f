name: test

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
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      NNAPI_BROWSER: google-chrome
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      # Ubuntu's AppArmor forbids the user namespaces that Chrome's sandbox needs.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # With CI set, the tests require the W3C vectors, which are not in the repository.
      - run: env -u CI scripts/test

  # The library's core on each backend, and the main jobs from an installed copy. The other tests
  # use fork, signals and /proc.
  portable:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
        working-directory: tests  # so that the installed package is the one imported
    env:
      PYTHONUTF8: "1"
      MODEL: onnx_operators/exported/frameworks/cnn-dynamo.onnx
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install --upgrade pip
      - run: python -m pip install '.[browser]' --group test
        working-directory: .
      - run: nnapi info
      - run: nnapi conform
      - run: nnapi diff "$MODEL"
      - run: nnapi export "$MODEL" --output "$RUNNER_TEMP/site"
      - run: pytest -q api compiler onnx_operators --configuration wasm-simd-threads --configuration onnxruntime
