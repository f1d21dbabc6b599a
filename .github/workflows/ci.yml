name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the script installs from this clone's git URL
      - uses: actions/setup-python@v5
        with:
          # The last one is the default; the first serves the run on the oldest versions.
          python-version: |
            3.10
            3.11
      - run: bash .ci/run
