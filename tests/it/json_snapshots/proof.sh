# Features whose tests do and do not depend on their work, and a regression in an approved one.
create_project <<'END'
{"features": [
  {"id": "F1", "title": "Cart", "status": "todo", "steps": ["It adds an item"]},
  {"id": "F2", "title": "Search", "status": "todo", "steps": ["It finds"]},
  {"id": "F3", "title": "Theme", "status": "todo", "steps": ["It is dark"]}
]}
END
countersign init --agent claude --yes
commit_all 'Set up'

countersign start F1
add_tested_work cart
countersign verify F1 --test cart
commit_all 'F1: add the cart'

countersign start F2
add_tested_work search
echo true > tests/search.sh
countersign verify F2 --test search
commit_all 'F2: add search'

record next
countersign start F3
echo 'DARK = True' > src/theme.py
record verify F3 -m 'Saw it'
commit_all 'F3: add the theme'

record prove
countersign stamp feature F1 --yes
commit_all 'Approve F1'
sed -i 's/return 1/return 2/' src/cart.py
commit_all 'Change the cart'
record check exit
record next
record bisect F1
record audit
record next
