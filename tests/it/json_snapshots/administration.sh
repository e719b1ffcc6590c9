# Hook installation, a second worktree, a teammate's key and a damaged ledger.
create_project <<'END'
{"features": [
  {"id": "F1", "title": "Cart", "status": "todo", "steps": ["It adds an item"], "verify": "true"},
  {"id": "F2", "title": "Search", "status": "todo", "steps": ["It finds"]}
]}
END
printf '[evaluator]\ncommand = "false"\n' >> .countersign/config.toml
mkdir -p .taskmaster/tasks
cat > .taskmaster/tasks/tasks.json <<'END'
{"master": {"tasks": [{"id": 1, "title": "Import", "status": "pending", "subtasks": [
  {"id": 1, "title": "Parse", "status": "done"}, {"id": 2, "title": "Save", "status": "pending"}]}]},
 "later": {"tasks": [{"id": 1, "title": "Sync", "status": "pending"}]}}
END
countersign init --agent claude,codex --yes
commit_all 'Set up'
record doctor
record evaluate plan --show
record evaluate plan

git worktree add -q -b other ../other
(
  cd ../other
  SESSION_ID=two send_event SessionStart '"source":"startup"'
  countersign verify F1
  commit_all 'F1: add the cart'
  countersign start F2
  countersign ask question -m 'Which index?'
  SESSION_ID=two send_event StopFailure '"error":"rate_limit"'
)
record compare main other

grep '^[a-z]' "$SCENARIOS/../../fixtures/format-1/shared/signers" |
  sed 's/^[^ ]*/teammate/' >> .countersign/signers
record trust teammate --yes
record trust teammate --remove --yes

echo 'not a record' >> .countersign/approvals.jsonl
printf '[rules]\nwip_limit = 2\n' >> .countersign/config.toml
echo '{}' > .claude/settings.local.json
record status
record --features .taskmaster/tasks/tasks.json status
record --features .taskmaster/tasks/tasks.json next
record repair --yes
record doctor
record uninstall --yes
