name: Release binaries

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95.0"

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # x86_64, x86_64 with MSVC, and aarch64.
        runner: [ubuntu-24.04, windows-2022, macos-14]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Build and pack
        run: cargo xtask dist
      - uses: actions/upload-artifact@v4
        with:
          name: toki-${{ matrix.runner }}
          path: target/dist/*.tar.gz
          if-no-files-found: error
