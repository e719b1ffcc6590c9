#!/usr/bin/env bash
# The GitHub Action's one step: gate.sh [BASE]. The summary is written whether or not the gate opens.
set -uo pipefail

if [[ -n ${1:-} ]]; then
  base=$1
elif [[ -n ${GITHUB_BASE_REF:-} ]]; then
  base=origin/$GITHUB_BASE_REF
elif [[ -n ${MERGE_GROUP_BASE:-} ]]; then
  base=$MERGE_GROUP_BASE
elif [[ -z ${DEFAULT_BRANCH:-} ]]; then
  echo "This event has no base revision. Set the action's input 'base'." >&2
  exit 2
elif [[ -n ${PUSH_BEFORE:-} && ${GITHUB_REF:-} == "refs/heads/$DEFAULT_BRANCH" ]]; then
  base=$PUSH_BEFORE
else
  # The previous tip of any other branch is unreviewed, and so are its signers.
  base=origin/$DEFAULT_BRANCH
fi

countersign export pr --base "$base" >> "$GITHUB_STEP_SUMMARY"
countersign gate --base "$base"
