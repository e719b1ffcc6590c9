#!/usr/bin/env bash
# Installs pinned agent clients from npm into a scratch folder, and drives them against a scripted model.
# usage: scripts/clients.sh claude codex gemini copilot opencode
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A pinned=(
  [claude]=@anthropic-ai/claude-code@2.1.358
  [codex]=@openai/codex@0.177.3
  [gemini]=@google/gemini-cli@0.72.0
  [copilot]=@github/copilot@1.0.102
  [opencode]=opencode-ai@1.19.5
)
# Codex's test has it share a list with Claude Code.
packages=("${pinned[claude]}")
for client in "${@:?name at least one client}"; do packages+=("${pinned[$client]}"); done

export COUNTERSIGN_CLIENTS=${COUNTERSIGN_CLIENTS:-$PWD/target/clients}
npm install --prefix "$COUNTERSIGN_CLIENTS" --ignore-scripts --no-audit --no-fund "${packages[@]}"
cargo test --locked --test it -- --ignored "${@/#/real_clients::}"
