#!/usr/bin/env bash
# Type-checks the macOS build, with Zig as the C compiler. Nothing is linked or run.
set -euo pipefail
cd "$(dirname "$0")/.."

python3 -m venv target/zig
target/zig/bin/pip install -q 'cargo-zigbuild==0.*' 'ziglang==0.15.*'
rustup target add aarch64-apple-darwin
PATH="$PWD/target/zig/bin:$PATH" cargo-zigbuild check --locked --target aarch64-apple-darwin
