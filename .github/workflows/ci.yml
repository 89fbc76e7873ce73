name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests start a private Docker engine and make namespaces, which takes root on a system of their own.
    container:
      image: node:20-bookworm
      options: --privileged --init --shm-size 8g --volume /var/cache/turnhold
    env:
      # A volume, since an engine cannot keep its images on the container's own overlay.
      XDG_CACHE_HOME: /var/cache/turnhold
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --system --add safe.directory '*'
      - run: bash .ci/run
