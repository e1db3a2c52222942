# The tests on macOS and Windows. `KERNWELD_REQUIRE` makes a runner that lacks a device fail, where it would skip them.
name: macOS and Windows

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macos-15, devices: "metal,cpu,reference", compiler: cc }
          # DX12 runs on WARP, Windows' driver in software. This clang is for MSVC.
          - { system: windows-2025, devices: "dx12,cpu,reference", compiler: clang }
          # This gcc is MinGW's.
          - { system: windows-2025, devices: "cpu,reference", compiler: gcc, only: cpu }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    env:
      KERNWELD_REQUIRE: ${{ matrix.devices }}
      KERNWELD_CC: ${{ matrix.compiler }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update
      - run: cargo run --locked -- devices
      - run: cargo run --locked -- selftest --seconds 20
        continue-on-error: true
      - run: cargo test --workspace --locked --no-fail-fast -- ${{ matrix.only }}
