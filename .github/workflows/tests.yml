name: Tests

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
  ubuntu:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
      - name: Let bubblewrap make user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: PATH="$RUNNER_TEMP/micromamba:$PATH" .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - name: Install
        run: |
          uv venv --python 3.11
          uv pip install -c .ci/constraints.txt -e . --group dev
      - name: Try the sandbox
        run: .venv/bin/pytest --basetemp=/private/tmp/crew-tests tests/workspace/sandbox/test_visible.py -k trial
      - name: Run the tests whose programs are here
        run: .venv/bin/pytest --basetemp=/private/tmp/crew-tests -n 3 --slow
