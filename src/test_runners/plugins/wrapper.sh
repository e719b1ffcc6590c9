#!/bin/sh
# Precedes cargo, go or bun on PATH, since no variable makes them name each test or run to the end.
set -f
directory=${0%/*}
program=${0##*/}

# The real program and its children get the original PATH.
entries=:$PATH:
while [ "${entries#*":$directory:"}" != "$entries" ]; do
  entries=${entries%%":$directory:"*}:${entries#*":$directory:"}
done
entries=${entries#:}
PATH=${entries%:}

subcommand=
for argument; do
  case $argument in
    -* | +*) ;;
    *) subcommand=${subcommand:+$subcommand }$argument; [ "$subcommand" = nextest ] || break ;;
  esac
done
case "$program $subcommand" in
  "cargo test" | "cargo t" | "cargo nextest run" | "cargo nextest r" | "go test" | "bun test") ;;
  *) exec "$program" "$@" ;;
esac

run_to_end=${COUNTERSIGN_RUN_TO_END-}
filters=${COUNTERSIGN_CARGO_FILTERS-}
unset COUNTERSIGN_RUN_TO_END COUNTERSIGN_CARGO_FILTERS

# Each argument is shifted off the front and, unless it is dropped, appended again.
previous='' has_separator='' has_seen_subcommand=''
for argument; do
  shift
  option=$previous
  previous=$argument
  case "$program $argument" in
    "cargo -q" | "cargo --quiet" | "cargo --format=terse") continue ;;
    "cargo terse") [ "$option" = --format ] && argument=pretty ;;
    "cargo --") has_separator=1 ;;
  esac
  if [ -n "$run_to_end" ]; then
    case $argument in
      --no-fail-fast | --nff | --fail-fast | --ff | --max-fail | --max-fail=*) continue ;;
      -failfast* | --failfast* | -test.failfast* | --bail | --bail=*) continue ;;
      [0-9]* | all) case $option in --max-fail | --bail) continue ;; esac ;;
    esac
  fi
  set -- "$@" "$argument"

  if [ -z "$has_seen_subcommand" ] && [ "$argument" = "${subcommand##* }" ]; then
    has_seen_subcommand=1
    [ "$program" = cargo ] && [ -n "$run_to_end" ] && set -- "$@" --no-fail-fast
  fi
done

if [ "$program" = cargo ] && [ -n "$filters" ]; then
  [ -n "$has_separator" ] || set -- "$@" --
  for filter in $filters; do set -- "$@" "$filter"; done
fi
exec "$program" "$@"
