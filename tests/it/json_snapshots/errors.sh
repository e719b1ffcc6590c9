# Refusals, bad usage, and reports on input that is missing or does not parse.
record status
record next

create_project <<'END'
{"features": [{"id": "F1", "title": "Cart", "status": "todo", "steps": ["It adds an item"]}]}
END
record start F9
record verify F1
record bisect F1
record evaluate plan
record answer -m 8080
record trust nobody --yes
record compare main missing
record gate --base missing
record export trace --base main
record -C missing status

printf '{"features": [\n  {"id": }' > feature_list.json
echo 'unknown_key = 1' >> .countersign/config.toml
record --since missing status
record status
record audit
record start F1

# `sandbox` prints JSON only for an error. A store path that is a file fails on every platform.
export XDG_STATE_HOME=$PWD/AGENTS.md
record sandbox -- true
