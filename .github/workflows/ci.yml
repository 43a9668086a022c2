name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # As root on Debian, scripts/install.sh gets every server with apt.
    container:
      image: golang:1.26-bookworm
      options: --init
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v4
        with:
          path: |
            /go/pkg/mod
            ~/.cache/go-build
            ~/.cache/subfleet
          key: ${{ runner.os }}-${{ hashFiles('go.sum', 'tools/go.mod', 'scripts/install.sh') }}
      - run: .ci/run
