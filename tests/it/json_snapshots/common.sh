# Functions for the scenarios. A scenario runs in an empty repository, on a terminal that answers
# each passphrase prompt.
set -eu

# Runs `countersign --json ARGS`, and appends the command, exit code and stdout to the transcript.
record() {
  local exit_code=0
  echo "record $*"
  countersign --json "$@" > "$TRANSCRIPT.stdout" || exit_code=$?
  printf '\036countersign %s (exit %d)\n' "$*" "$exit_code" >> "$TRANSCRIPT"
  cat "$TRANSCRIPT.stdout" >> "$TRANSCRIPT"
}

# Appends the first $1 lines that `countersign watch` prints to the transcript, sorted.
record_watch() {
  local line index watch_pid
  mkfifo "$TRANSCRIPT.fifo"
  countersign watch > "$TRANSCRIPT.fifo" &
  watch_pid=$!
  printf '\036countersign watch\n' >> "$TRANSCRIPT"
  for ((index = 0; index < $1; index++)); do
    read -r -t 50 line || break
    printf '%s\n' "$line"
  done < "$TRANSCRIPT.fifo" | LC_ALL=C sort >> "$TRANSCRIPT"
  kill "$watch_pid" 2> /dev/null || true
  wait "$watch_pid" || true
  rm "$TRANSCRIPT.fifo"
}

# Sends the Claude Code hook event $1 with the additional JSON members $2.
send_event() {
  printf '{"hook_event_name":"%s","cwd":"%s","session_id":"%s","transcript_path":"%s",%s}' \
    "$1" "$PWD" "${SESSION_ID:-one}" "$HOME/${SESSION_ID:-one}.jsonl" "$2" |
    countersign hook > /dev/null || test $? = 2
}

# Sends both events of a call of the tool $1 with the input $2.
send_tool_call() {
  send_event PreToolUse "\"tool_name\":\"$1\",\"tool_input\":$2"
  send_event PostToolUse "\"tool_name\":\"$1\",\"tool_input\":$2,\"tool_response\":{\"stdout\":\"\"}"
}

commit_all() {
  git add -A
  git commit -q --allow-empty -m "$1"
}

# Commits everything with the message $1, dated $2 seconds ago.
commit_backdated() {
  local date="@$(($(date +%s) - $2)) +0000"
  GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date commit_all "$1"
}

# Creates the feature list from stdin, a progress log and a test suite, committed 60 days ago.
create_project() {
  cat > feature_list.json
  mkdir -p src tests .countersign
  printf '%s\n' '# Progress' '' '## Session 1' '' 'Set things up.' '' 'Files: src/shop.py' '' \
    'Verification: sh suite.sh' '' 'Blockers: staging is down' '' 'Next: F1.' > progress.md
  echo 'Be careful.' > AGENTS.md
  echo 'out/' > .gitignore
  printf 'def shop(text):\n    return eval(text)\n' > src/shop.py
  echo true > tests/old.sh
  echo 'exit 77' > tests/skipped.sh
  cat > suite.sh <<'END'
mkdir -p out; failed=0
printf 'SF:src/shop.py\nDA:1,1\nDA:2,0\nLF:2\nLH:1\nend_of_record\n' > out/lcov.info
{ echo '<testsuite>'
for file in tests/*.sh; do
  printf '<testcase file="%s" name="%s">' "$file" "$(basename "$file" .sh)"
  code=0; sh "$file" >/dev/null 2>&1 || code=$?
  case $code in
    0) ;; 77) echo '<skipped/>' ;; *) failed=1; echo "<failure message=\"exit $code\"/>" ;;
  esac
  echo '</testcase>'
done
echo '</testsuite>'; } > out/junit.xml
exit $failed
END
  commit_backdated Begin $((60 * 86400))
  cat > .countersign/config.toml <<'END'
[checks]
build = "true"
startup = false
tests = { run = "sh suite.sh", report = "out/junit.xml", coverage = "out/lcov.info" }
END
}

# Adds the source file src/$1.py, and the test $1 that fails without it.
add_tested_work() {
  printf 'def %s():\n    return 1\n' "$1" > "src/$1.py"
  echo "grep -q 'return 1' src/$1.py" > "tests/$1.sh"
}
