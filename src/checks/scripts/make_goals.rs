//! Finds the make rules whose tests can be skipped without any output, as under `make -s`.

use std::path::Path;

use super::body::read_script_body;
use super::masked_exit_code::{find_make_goals, reaches_counted_runner};
use super::transitive_references::find_included_targets;
use crate::checks::definition::{CheckStep, ScriptRef};
use crate::checks::script_names::is_check_name;
use crate::fs::{SizeLimit, is_executable, read_text_or_none};
use crate::util::paths;

const FIX: &str = "to rerun, declare the target `.PHONY`, or pass `-B` (`--always-make`)";

/// Returns why exit code 0 of `step` does not show that make ran its tests, and the fix.
/// `has_counted_tests` says whether the run reported test results.
pub fn describe_skippable_goal(
    root: &Path,
    step: &CheckStep,
    has_counted_tests: bool,
) -> Option<String> {
    find_make_goals(root, step).iter().find_map(|goal| describe_goal(root, goal, has_counted_tests))
}

fn describe_goal(root: &Path, goal: &ScriptRef, has_counted_tests: bool) -> Option<String> {
    let name = goal.entry.as_deref()?;
    let body = read_script_body(root, goal)?;
    let lines: Vec<&str> = body.lines().collect();
    let rules: Vec<Rule> =
        lines.chunk_by(|_, next| next.starts_with([' ', '\t'])).filter_map(Rule::parse).collect();

    let settings = read_makefiles(root, goal);
    let list_words = |prefix: &str| -> Vec<&str> {
        let values = settings.lines().filter_map(|line| line.strip_prefix(prefix));
        values.flat_map(|value| value.split([' ', '\t', ':', '='])).collect()
    };
    if list_words("MAKEFLAGS").iter().any(|flag| ["-B", "--always-make"].contains(flag)) {
        return None;
    }

    // A variable in `.PHONY` or in a target can expand to any name.
    let phony_targets = list_words(".PHONY");
    let is_phony =
        |target: &str| phony_targets.iter().any(|phony| *phony == target || phony.contains('$'));
    let directory = root.join(paths::parent(&goal.path));
    let is_file_target = |target: &str| {
        !is_phony(target) && (target.contains(['$', '*', '\\']) || directory.join(target).exists())
    };
    let is_skippable = |rule: &&Rule| {
        rule.targets.iter().any(|target| is_file_target(target))
            && rule.prerequisites.iter().all(|prerequisite| is_file_target(prerequisite))
    };

    // In `make tests && ./tests`, the goal is a program and its run follows.
    let path = directory.join(name);
    let is_program = path.is_file() && is_executable(&path);
    // With prerequisites the recipe may have run, which counted tests confirm.
    let is_goal_skipped = |rule: &Rule| {
        rule.targets.contains(&name) && (!has_counted_tests || rule.prerequisites.is_empty())
    };

    rules.iter().filter(is_skippable).find_map(|rule| {
        if is_check_name(name) && is_file_target(name) && !is_program && is_goal_skipped(rule) {
            Some(format!("make can skip `{name}`, since that path exists; {FIX}"))
        } else if !has_counted_tests && reaches_counted_runner(root, goal, &rule.text) {
            let target = rule.targets.first()?;
            Some(format!("no test was counted, and make can skip the tests in `{target}`; {FIX}"))
        } else {
            None
        }
    })
}

/// Returns the makefile of `goal` and the files that it includes, with continued lines joined.
fn read_makefiles(root: &Path, goal: &ScriptRef) -> String {
    let files = std::iter::once(goal.clone()).chain(find_included_targets(root, goal));
    let texts =
        files.filter_map(|file| read_text_or_none(&root.join(file.path), SizeLimit::SOURCE));
    texts.collect::<Vec<_>>().join("\n").replace("\r\n", "\n").replace("\\\n", " ")
}

struct Rule<'a> {
    targets: Vec<&'a str>,
    /// Without the order-only ones, which never make the targets out of date.
    prerequisites: Vec<&'a str>,
    text: String,
}

impl<'a> Rule<'a> {
    /// Returns `None` for a double-colon rule without prerequisites, which always runs.
    fn parse(lines: &[&'a str]) -> Option<Self> {
        let (targets, rest) = lines.first()?.split_once(':')?;
        let prerequisites = rest.trim_start_matches(':').split([';', '#', '|']).next()?;
        let always_runs = rest.starts_with(':') && prerequisites.trim().is_empty();
        (!always_runs).then(|| Self {
            targets: targets.split_whitespace().collect(),
            prerequisites: prerequisites.split_whitespace().collect(),
            text: lines.join("\n"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::write_within_root;

    fn is_skippable(command: &str, makefile: &str, has_counted_tests: bool) -> bool {
        let directory = tempfile::tempdir().unwrap();
        for (path, content) in [
            ("Makefile", makefile),
            ("phony.mk", ".PHONY: lint \\\n  test\n"),
            ("ci.sh", "make -s test\n"),
            ("test/data.txt", ""),
            ("build/app", ""),
            (".stamp", ""),
        ] {
            write_within_root(directory.path(), path, content).unwrap();
        }
        describe_skippable_goal(directory.path(), &CheckStep::new(command), has_counted_tests)
            .is_some()
    }

    #[test]
    fn a_goal_that_is_an_existing_path_is_skippable() {
        for (command, makefile, expected) in [
            ("make -s test", "test:\n\t./run\n", true),
            ("sh ci.sh", "test: build\n\t./run\n", true),
            ("make -sB test", "test:\n\t./run\n", false),
            ("make test", "MAKEFLAGS += -B\ntest:\n\t./run\n", false),
            ("make test", ".PHONY: test\ntest:\n\t./run\n", false),
            ("make test", "include phony.mk\ntest:\n\t./run\n", false),
            ("make test", "test: FORCE\n\t./run\nFORCE:\n", false),
            ("make test", "test::\n\t./run\n", false),
            ("make check", "check:\n\t./run\n", false),
            ("make build", "build:\n\t./compile\n", false),
        ] {
            assert_eq!(is_skippable(command, makefile, false), expected, "{command}: {makefile}");
        }
        assert!(is_skippable("pytest && make -s test", "test:\n\t./run\n", true));
        assert!(!is_skippable("make -s test", "test: build\n\tpytest\n", true));
    }

    #[test]
    fn a_counted_runner_behind_a_stamp_file_must_report_tests() {
        for (rules, has_counted_tests, expected) in [
            ("check: .stamp\n.stamp: build\n\tpytest\n\ttouch .stamp\n", false, true),
            ("check: $(STAMP)\n$(STAMP):\n\t$(MAKE) unit\nunit:\n\tgo test\n", false, true),
            ("check: .stamp\n.stamp: build\n\tpytest\n\ttouch .stamp\n", true, false),
            ("check: .stamp\n\t./run\n.stamp:\n\tcargo build\n", false, false),
            ("check: .stamp\n\t./run\n.stamp:\n\tgo test -c\n", false, false),
            ("check:\n\tcargo test > log\n", false, false),
        ] {
            let makefile = format!(".PHONY: check\n{rules}");
            assert_eq!(
                is_skippable("make check", &makefile, has_counted_tests),
                expected,
                "{rules}"
            );
        }
    }
}
