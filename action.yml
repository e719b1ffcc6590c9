name: countersign gate
description: Fails unless a reviewer has stamped this tree, and puts the review's summary on the job's page.

inputs:
  base:
    description: >-
      The revision that the branch would merge into. By default it is the base of the pull request or the merge group,
      the previous tip for a push to the default branch, and otherwise the default branch.
    default: ""

runs:
  using: composite
  steps:
    # It is built from the action's own revision, so a pull request cannot change the program that judges it.
    - name: Build countersign
      shell: bash
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --path . --root "$RUNNER_TEMP/countersign"
    - name: Run the gate
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        MERGE_GROUP_BASE: ${{ github.event.merge_group.base_sha }}
        PUSH_BEFORE: ${{ github.event.before }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: PATH="$RUNNER_TEMP/countersign/bin:$PATH" "$GITHUB_ACTION_PATH/scripts/gate.sh" "$BASE"
