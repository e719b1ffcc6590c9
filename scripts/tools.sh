#!/usr/bin/env bash
# Installs the planning tools' own programs from npm, and has them check what countersign makes of their plans.
set -euo pipefail
cd "$(dirname "$0")/.."

export COUNTERSIGN_TOOLS=${COUNTERSIGN_TOOLS:-$PWD/target/tools}
npm install --silent --prefix "$COUNTERSIGN_TOOLS" --ignore-scripts \
  @fission-ai/openspec@1.13.2 task-master-ai@0.43.1 backlog.md@1.52.0
cargo test --locked --test it plan::tools -- --ignored
