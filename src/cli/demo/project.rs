//! The demo's project: a shop written in shell script, which requires only `sh` and git.

use super::script::DemoAgent;
use crate::error::Result;

/// The demo project's config file.
pub const DEMO_CONFIG: &str = "format = 1\n\n[checks]\nbuild = \"sh -n shop.sh\"\ntests = \"sh \
                          test.sh\"\nstartup = \"sh init.sh\"\n\n[rubric]\ncorrectness = \
                          4\nclarity = 3\n";

const DEMO_FEATURE_LIST: &str = r#"{
  "features": [
    { "id": "F1", "title": "List the products", "status": "done", "verify": "sh test.sh products", "evidence": "three products shown" },
    { "id": "F2", "title": "Show a product's price", "status": "todo", "steps": ["Ask for the price of tea"], "evidence": "" },
    { "id": "F3", "title": "Search by name", "status": "todo", "verify": "sh test.sh search", "evidence": "" },
    { "id": "F4", "title": "Add an item to the cart", "status": "todo", "verify": "sh test.sh add", "evidence": "",
      "steps": ["Add tea, and see it in the cart", "Add it again, and see it twice"] },
    { "id": "F5", "title": "Remove an item from the cart", "status": "todo", "verify": "sh test.sh remove", "evidence": "" },
    { "id": "F6", "title": "Check out", "status": "todo", "depends_on": ["F5"], "steps": ["Check out two items, and see the total"] },
    { "id": "F7", "title": "Order history", "status": "todo", "depends_on": ["F6"], "steps": ["See the last order listed first"] },
    { "id": "F8", "title": "Pay by card", "status": "blocked", "blocker": "no test account yet", "steps": ["Pay with a test card"] },
    { "id": "F9", "title": "Gift wrapping", "status": "deferred" }
  ]
}
"#;

/// The test runner. It prints TAP, so that its tests are counted.
const DEMO_TEST_SCRIPT: &str = r#"#!/bin/sh
. ./shop.sh
count=0 code=0
echo "TAP version 13"
for file in tests/${1:-*}.sh; do
  count=$((count + 1)) verdict=ok
  ( . "./$file" ) || verdict="not ok" code=1
  echo "$verdict $count - $(basename "$file" .sh)"
done
echo "1..$count"
exit $code
"#;

/// Writes the project's files and creates the initial commit.
pub fn create_demo_project(agent: &DemoAgent) -> Result<()> {
    for (path, text) in [
        ("feature_list.json", DEMO_FEATURE_LIST),
        ("test.sh", DEMO_TEST_SCRIPT),
        ("tests/products.sh", "[ \"$(products | grep -c .)\" = 3 ]\n"),
        ("shop.sh", "#!/bin/sh\n\nproducts() {\n  printf '%s\\n' 'tea 4' 'jam 6' 'rye 3'\n}\n"),
        ("init.sh", "#!/bin/sh\n. ./shop.sh\nproducts >/dev/null && echo 'the shop is open'\n"),
        ("AGENTS.md", "# Shop\n\nRead [the log](progress.md), then run `countersign next`.\n"),
        (
            "progress.md",
            "# Progress\n\n## Session 1: the catalogue\n\nListed the products in \
             `shop.sh`.\n\n**Next:** prices.\n",
        ),
        (
            "decisions.md",
            "# Decisions\n\n## Session 1: plain shell\n\nThe shop is one script, so that it runs \
             anywhere.\n",
        ),
    ] {
        agent.write_file(path, text)?;
    }

    agent.run_checked(&["git", "init", "-q", "-b", "main"])?;
    agent.run_checked(&["git", "config", "user.email", "reviewer@shop.example"])?;
    agent.commit_all("F1: list the products")
}

/// Commits an earlier session whose feature works, but whose test never calls `price`.
pub fn create_demo_history(agent: &DemoAgent) -> Result<()> {
    agent.commit_all("Set up countersign")?;
    agent.run_checked(&["countersign", "start", "F2"])?;
    agent.write_file("tests/price.sh", "products | grep -q 'tea 4'\n")?;
    agent.append_to_file("shop.sh", "\nprice() {\n  products | sed -n \"s/^$1 //p\"\n}\n")?;
    agent.run_checked(&["countersign", "verify", "F2", "--test", "price"])?;
    agent.append_to_file(
        "progress.md",
        "\n## Session 2: prices\n\nAdded `price` to `shop.sh`.\n\n- Verified: `sh test.sh \
         price`\n- Next: search, then the cart.\n",
    )?;
    agent.commit_all("F2: show a product's price")
}
