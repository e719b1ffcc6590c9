name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup default stable && rustup target add "$TARGET"
      - if: runner.os == 'Linux'
        run: CARGO_BUILD_TARGET="$TARGET" cargo dist
      - if: runner.os != 'Linux'
        run: cargo build --locked --release --target "$TARGET"
      - run: tar -czf "countersign-$TARGET.tar.gz" LICENSE README.md -C "target/$TARGET/release" countersign
      - run: gh release create "$GITHUB_REF_NAME" --notes "" || gh release view "$GITHUB_REF_NAME"
      - run: gh release upload "$GITHUB_REF_NAME" "countersign-$TARGET.tar.gz" --clobber
