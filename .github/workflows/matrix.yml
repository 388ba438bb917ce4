# Proves every locked release across several machines, and keeps the wheels and one report.
name: matrix

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  BACKPATCH_CACHE: ${{ github.workspace }}/.backpatch-cache

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make test

  shard:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install --no-cache-dir -c constraints.txt '.[matrix,nvcc]'
      - name: Restore earlier results
        uses: actions/cache@v4
        with:
          path: .backpatch-cache/results
          key: results-${{ matrix.shard }}-${{ github.sha }}
          restore-keys: results-${{ matrix.shard }}-
      - name: Probe this shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
          # A pull request takes each patch's first and last release, and downloads no native code.
          SCOPE: ${{ github.event_name == 'pull_request' && '--first-and-last' || '--keep-wheels=dist' }}
        run: backpatch test --strict --shard "$SHARD/$SHARDS" "$SCOPE" --json > "shard-$SHARD.json"
      - name: Keep the results and logs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          include-hidden-files: true
          path: |
            shard-*.json
            .backpatch-cache/results/*/*.log
      - name: Keep the wheels
        uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.shard }}
          path: dist/*.whl
          compression-level: 0
          if-no-files-found: ignore

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install -c constraints.txt .
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          merge-multiple: true
      - run: backpatch report shard-*.json --strict --junit matrix.xml --html matrix.html --markdown matrix.md
      - if: ${{ !cancelled() }}
        run: cat matrix.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: matrix.*
