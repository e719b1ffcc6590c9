//! Tests of test counts, feature test links, `prove` and regression detection.

mod fail_to_pass;
mod isolation;
mod regression;
mod scratch_checkout;
mod test_links;

use serde_json::{Value, json};

use crate::support::TestProject;

const SUITE_CONFIG: &str = "[checks]\nbuild = false\nstartup = false\n\
                     tests = { run = \"sh suite.sh\", report = \"out/junit.xml\" }\n";

/// A shell-only test runner: each file in `tests/` is a test, and exit code 77 skips it.
const RUNNER_SCRIPT: &str = r#"mkdir -p out; failed=0
{ echo '<testsuite>'
for file in tests/*.sh; do
  printf '<testcase file="%s" name="%s">' "$file" "$(basename "$file" .sh)"
  code=0; sh "$file" >/dev/null 2>&1 || code=$?
  case $code in
    0) ;; 77) echo '<skipped/>' ;; *) failed=1; echo "<failure message=\"it gave $code\"/>" ;;
  esac
  echo '</testcase>'
done
echo '</testsuite>'; } > out/junit.xml
exit $failed
"#;

impl TestProject {
    /// Creates a project with three features that have no command, and a suite with one test.
    pub fn new_with_suite() -> Self {
        let project = Self::new_empty_repository();
        let build_feature = |id| json!({"id": id, "title": format!("Feature {id}"), "status": "todo", "steps": ["see it"]});
        project.write_list(&["F1", "F2", "F3"].map(build_feature));
        project.write("progress.md", "# Progress\n\n## Session 1\n\nSet things up.\n\nNext: F1.\n");
        project.write(".gitignore", "out/\n");
        project.write("suite.sh", RUNNER_SCRIPT);
        project.write("tests/old.sh", "true\n");
        project.commit("Begin");
        project.with_config(SUITE_CONFIG)
    }

    /// Starts feature `id`, adds the code and test `name`, verifies the feature and commits.
    pub fn implement_feature(&self, id: &str, name: &str) {
        self.run_cli(&format!("start {id}")).assert_exit_code(0);
        self.add_code_and_test(name);
        self.run_cli(&format!("verify {id} --test {name}")).assert_exit_code(0);
        self.commit("Go on");
    }

    /// Writes `NAME.txt` as the implementation, and a test `name` that checks its content.
    pub fn add_code_and_test(&self, name: &str) {
        self.write(&format!("{name}.txt"), "works\n");
        self.write(&format!("tests/{name}.sh"), format!("grep -q works {name}.txt\n"));
    }

    /// Sets the status of the feature at `index` to `done` by editing the list.
    pub fn mark_done(&self, index: usize) {
        self.edit_list(|list| list[index]["status"] = "done".into());
    }

    /// Returns the feature at `index` from `status --json`.
    pub fn get_feature_status(&self, index: usize) -> Value {
        self.get_status()["features"][index].take()
    }

    /// Returns whether a scratch checkout in `~/tmp` has the file `name`.
    pub fn has_checkout_file(&self, name: &str) -> bool {
        self.try_run_shell(&format!("test -e ~/tmp/*/run/copy/*/{name}")).exit_code == 0
    }

    fn get_head_commit(&self) -> String {
        self.run_shell("git rev-parse HEAD").trim().to_owned()
    }

    /// Asserts that `prove` reports `earned` (`yes`, `no` or `unknown`) with `expected_detail`.
    #[track_caller]
    pub fn assert_fail_to_pass(&self, id: &str, earned: &str, expected_detail: &str) {
        let output =
            self.run_cli(&format!("prove {id} --json")).assert_exit_code((earned != "yes").into());
        let result = &output.parse_json()["features"][0];
        assert!(
            result["earned"] == earned
                && result["detail"].as_str().unwrap().contains(expected_detail),
            "{output:#?}"
        );
    }
}

/// Formats the link kind and test outcomes of `feature`, as in `named cart:pass`.
pub fn format_linked_tests(feature: &Value) -> String {
    let tests = feature["proof"]["tests"].as_array().into_iter().flatten();
    let outcomes = tests.map(|test| {
        format!(" {}:{}", test["name"].as_str().unwrap(), test["outcome"].as_str().unwrap())
    });
    feature["proof"]["link"].as_str().unwrap_or("none").to_owned() + &outcomes.collect::<String>()
}
