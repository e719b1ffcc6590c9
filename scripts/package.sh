#!/usr/bin/env bash
# Installs the packaged crate, and the repository by URL, outside the checkout. Each must play the demo and guard it.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package --locked --no-verify --allow-dirty
tar -xzf target/package/countersign-*.crate -C "$scratch"
# The checkout's target folder only lends the dependencies that it has built.
install=(cargo install --locked --debug --target-dir "$PWD/target")
"${install[@]}" --root "$scratch/from-package" --path "$scratch"/countersign-*/
"${install[@]}" --root "$scratch/from-git" --git "file://$PWD" --rev "$(git rev-parse HEAD)"

for root in "$scratch"/from-*; do
  env -i PATH="$PATH" HOME="$root" "$root/bin/countersign" demo "$root/shop" | tail -n 2
  env -i PATH="$PATH" HOME="$root/shop/.git/demo-home" "$root/bin/countersign" -C "$root/shop" doctor
done
