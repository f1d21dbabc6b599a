name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"  # each week, to meet new releases of the dependencies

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
          # The last one is the default. The others serve the oldest and the newest versions.
          python-version: |
            3.10
            3.x
            3.11
      - run: bash .ci/run
