# The tests on Metal. `KERNWELD_REQUIRE` makes a runner with no Metal device fail, where it would skip them.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  metal:
    runs-on: macos-15
    timeout-minutes: 60
    env:
      KERNWELD_REQUIRE: metal,cpu,reference
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update
      - run: cargo run --locked -- devices
      - run: cargo test --workspace --locked --no-fail-fast
