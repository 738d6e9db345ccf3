# A tag publishes a release. A run started by hand builds and checks, and publishes nothing.
name: Release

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
  crates:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Check that the manifest leads to this release
        run: bash .github/check-manifest
      - name: Build each published crate from its package
        run: >-
          cargo package --workspace --locked
          --exclude toki-load --exclude toki-simulation --exclude toki-test-postgres --exclude toki-tidy --exclude xtask

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # Built on the runner itself, the executable would need its glibc, 2.39.
          - {runner: ubuntu-24.04, container: "rust:1.95-bookworm"}
          - {runner: windows-2022, container: ""}
          - {runner: macos-26, container: ""}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    steps:
      - name: Keep line endings as committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Let the container's root use the runner's checkout
        if: ${{ matrix.container }}
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Build and pack
        run: cargo xtask dist --check-glibc
      - uses: actions/upload-artifact@v7
        with:
          name: toki-${{ matrix.runner }}
          path: target/dist/*
          if-no-files-found: error

  publish:
    if: ${{ github.event_name == 'push' }}
    needs: [crates, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Publish the archives and their checksums
        working-directory: dist
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum --check ./*.sha256
          options=(--verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then options+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${options[@]}" ./*

  install:
    needs: publish
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, windows-2022, macos-26]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - name: Keep line endings as committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./
        with:
          releases-url: ${{ github.server_url }}/${{ github.repository }}/releases/download
      - name: Check that the release is on the PATH
        run: test "$(toki --version)" = "toki ${GITHUB_REF_NAME#v}"
