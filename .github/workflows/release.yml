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
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, file: toki }
          - { runner: windows-2022, target: x86_64-pc-windows-msvc, file: toki.exe }
          - { runner: macos-14, target: aarch64-apple-darwin, file: toki }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      FILE: ${{ matrix.file }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET" --no-self-update
      - name: Build
        run: cargo build --release --locked --target "$TARGET"
      - name: Check that it starts
        run: '"target/$TARGET/release/$FILE" --version'
      # An archive keeps the executable bit, which an upload of the bare file would lose.
      - name: Pack
        run: |
          cp "target/$TARGET/release/$FILE" .
          tar -czf "toki-$TARGET.tar.gz" "$FILE" README.md LICENSE-APACHE LICENSE-MIT
      - uses: actions/upload-artifact@v4
        with:
          name: toki-${{ matrix.target }}
          path: toki-${{ matrix.target }}.tar.gz
          if-no-files-found: error
