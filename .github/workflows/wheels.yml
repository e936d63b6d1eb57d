# actionlint accepts this workflow, but it has never been run on GitHub. It publishes nothing.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        # The platforms for which ONNX Runtime has a wheel.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95.0"
          manylinux: "2_28"
          args: --release --out dist
      - name: Try the wheel
        run: |
          pip install --no-index --find-links dist embgam
          emb-gam classify --config tests/fixtures/d166534/network.yaml "a good film"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist
