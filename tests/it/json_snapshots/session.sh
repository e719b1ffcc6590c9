# One agent session with a reviewer who steers, evaluates and stamps it.
create_project <<'END'
{"features": [
  {"id": "F1", "title": "Cart", "status": "todo", "steps": ["It adds an item"], "evidence": ""},
  {"id": "F2", "title": "Search", "status": "todo", "steps": ["It finds"], "verify": "false"},
  {"id": "F3", "title": "Checkout", "status": "todo", "steps": ["It pays"], "depends_on": ["F2"]},
  {"id": "F4", "title": "Export", "status": "todo", "steps": ["It exports"], "verify": "true"},
  {"id": "F5", "title": "Fax", "status": "dropped", "steps": ["It faxes"]}
]}
END
cat >> .countersign/config.toml <<'END'
[evaluator]
command = 'cat > /dev/null; cat "$HOME/answer.json"'
[rubric]
correctness = 3
[[guardrails]]
name = "no-eval"
forbid = 'eval\('
paths = ["src/**"]
why = "It runs input."
fix = "Parse it."
[[guardrails]]
name = "no-publish"
command = 'npm publish'
why = "Releases are manual."
fix = "Ask."
END
record init --agent claude --yes

# `export quality` compares commit times, in whole seconds, with the time of `init`. Keep this
# commit before that time, and the others after it.
init_second=$(date +%s)
commit_backdated 'Set up' 3600
git tag base
record stamp plan -m 'Good plan' --yes
record note --standing -m 'Keep prices in cents'
record note -m 'Rename this' --at src/shop.py:1

send_event SessionStart '"source":"startup"'
send_event UserPromptSubmit '"prompt":"go"'
send_tool_call Read "{\"file_path\":\"$PWD/progress.md\"}"
send_tool_call Bash '{"command":"git log -5"}'
send_event PreToolUse '"tool_name":"Bash","tool_input":{"command":"npm publish"}'
record check startup
record next
record start F1
record start F2
add_tested_work cart
echo '{"type":"assistant","message":{"id":"m1","usage":{"input_tokens":900,"output_tokens":40}}}' \
  > "$HOME/one.jsonl"
send_tool_call Write "{\"file_path\":\"$PWD/src/cart.py\",\"content\":\"\"}"
echo '200 OK' > "$HOME/response.txt"
record verify F1 --test cart -m 'Added an item' --attach "$HOME/response.txt"
until (($(date +%s) > init_second)); do :; done
commit_all 'F1: add the cart'

cat > "$HOME/answer.json" <<'END'
{"items": [{"criterion": "It adds an item", "verdict": "unmet", "path": "src/cart.py",
  "quote": "return 1", "next": "Store the item."}], "scores": {"correctness": 2}}
END
record evaluate feature F1
record ask feature F1 -m 'Look at the cart'
record stamp feature F1 -m 'Works' --yes
record start F2
record verify F2
record block F2 -m 'No index'
record ask question -m 'Which port?'
record answer -m 8080
record ask question -m 'Which database?' --wait 0
record ask session -m 'Review this'
record verify F4

printf 'def search(text):\n    # TODO: rank the results\n    breakpoint()\n    return eval(text)  # noqa\n' > src/search.py
echo 'def test_broken(:' > tests/test_unparsed.py
echo notes > scratch.txt
send_tool_call Bash '{"command":"touch scratch.txt"}'
send_event Stop '"stop_hook_active":false'
send_event PermissionRequest '"tool_name":"Bash","tool_input":{"command":"make deploy"}'
record pause -m Lunch
record check exit
record status
record status --line
record_watch 3
record resume
record audit
record guardrails
record sweep
record sweep --apply
record sweep --restore
record export handoff
record export pr
record export quality
record export trace
record gate --base base

finding_id=$(countersign audit --json | sed -n 's/^ *"id": "\(.*\)".*/\1/p' | head -n 1)
record stamp finding "$finding_id" --yes
record stamp feature F4 --verdict revise -m 'Add a header' --yes
commit_all 'Add search'
record stamp session --score correctness=4 --override 'Accepted as it is' --yes
record stamp seen --yes
commit_all 'Add stamps'
record gate --base base
record note --drop

cat > "$HOME/answer.json" <<'END'
{"name": "no-print", "kind": "forbid", "value": "print\\(", "paths": ["*.py"], "why": "It is noise.",
  "fix": "Log it.", "bad": ["print(1)"], "good": ["log(1)"]}
END
record guardrails --draft 'Never print'
send_event SessionEnd '"reason":"exit"'
