#!/usr/bin/env bash
# Installs the real test runners under target/runners, and tests the readers against them.
# Go, Node.js and cargo must be on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

runners=$PWD/target/runners
python3 -m venv "$runners"
"$runners/bin/pip" install -q pytest==9.* pytest-xdist==3.* pytest-rerunfailures==16.*
npm install --silent --prefix "$runners" --ignore-scripts \
  vitest@4 jest@30 mocha@11 @playwright/test@1 typescript@5 @types/node@20 eslint@9 bun@1
# Its install script only moves the program for this machine into place.
(cd "$runners/node_modules/bun" && node install.js)

cargo nextest --version >/dev/null 2>&1 || cargo install --locked --root "$runners" cargo-nextest

probes=src/test_runners/plugins
shellcheck "$probes"/*.sh
"$runners/node_modules/.bin/eslint" --no-config-lookup --global process,console,__dirname,__filename,Buffer,URL \
  --rule '{"no-undef": 2, "no-unused-vars": 2}' "$probes"/*.cjs
"$runners/node_modules/.bin/tsc" --noEmit --checkJs --allowJs --strict --target es2022 \
  --module node16 --skipLibCheck --typeRoots "$runners/node_modules/@types" --types node "$probes"/*.cjs

COUNTERSIGN_RUNNERS=$runners cargo test --test it test_runners:: -- --ignored
