name: Installers

on:
  workflow_dispatch:
  push:
    tags: ["v*"]
  pull_request:
    paths: [installer/**, pyproject.toml, .github/workflows/installers.yml]

permissions:
  contents: read

env:
  PYTHONUTF8: "1"

jobs:
  windows:
    runs-on: windows-2022
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        variant: [plain, cuda]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: choco install nsis --yes --no-progress
      - run: python -m installer ${{ matrix.variant == 'cuda' && '--cuda' || '' }}
      - name: Install, use, upgrade and uninstall
        run: >-
          installer/clean_room.ps1 -Setup (Get-Item dist/*-setup.exe).FullName
          -Python build/${{ matrix.variant }}/environment/Scripts/python.exe
      - uses: actions/upload-artifact@v4
        with:
          name: windows-${{ matrix.variant }}
          path: |
            dist/*.exe
            build/window.png
          compression-level: 0

  linux:
    # The package runs on systems as new as the one that builds it, or newer.
    runs-on: ubuntu-22.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        variant: [plain, cuda]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Install the tools and the libraries that Qt links to
        run: |
          sudo apt-get update
          xargs sudo apt-get install --yes debootstrap iproute2 xvfb < installer/debian-packages.txt
      - run: python -m installer ${{ matrix.variant == 'cuda' && '--cuda' || '' }}
      - name: Install, use, upgrade and purge on a bare system
        run: >-
          sudo env PYTHON=build/${{ matrix.variant }}/environment/bin/python
          installer/clean_room.sh dist/*.deb build/room
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.variant }}
          path: |
            dist/*.deb
            build/room/window.png
          compression-level: 0
