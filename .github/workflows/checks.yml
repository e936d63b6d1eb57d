# actionlint accepts this workflow, but it has never been run on GitHub.
name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint-and-test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      # .ci/install needs Debian's packages, and some tests make namespaces and mounts.
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends python3-dev python3-pip python3-venv
          rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run --no-data
