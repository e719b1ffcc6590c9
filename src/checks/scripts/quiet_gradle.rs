//! Detects a Gradle command that can skip its tests without printing `UP-TO-DATE`.

use std::path::Path;

use super::masked_exit_code::list_deciding_commands;
use crate::checks::definition::CheckStep;
use crate::util::paths;

const QUIET_OPTIONS: &[&str] = &["-q", "--quiet", "-w", "--warn"];
const RERUN_OPTIONS: &[&str] = &["--rerun", "--rerun-tasks"];

/// Returns the problem to report if `step` runs Gradle quietly and does not force a rerun.
pub fn describe_quiet_gradle(root: &Path, step: &CheckStep) -> Option<String> {
    let can_skip_silently = list_deciding_commands(root, step).iter().any(|words| {
        let has_any = |options: &[&str]| words.iter().any(|word| options.contains(&word.as_str()));
        let is_gradle =
            words.iter().any(|word| ["gradle", "gradlew"].contains(&paths::file_name(word)));
        let names_tests = words.iter().any(|word| word.to_lowercase().ends_with("test"));
        is_gradle && names_tests && has_any(QUIET_OPTIONS) && !has_any(RERUN_OPTIONS)
    });
    can_skip_silently
        .then(|| "a quiet Gradle does not say whether it ran the tests; add `--rerun`".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quiet_test_run_without_a_rerun_option_is_reported() {
        let root = tempfile::tempdir().unwrap();
        for (command, expected) in [
            ("./gradlew -q test", true),
            ("gradle --quiet :api:integrationTest", true),
            ("./gradlew -q test --rerun", false),
            ("./gradlew test", false),
            ("./gradlew -q assemble", false),
            ("pytest -q test", false),
        ] {
            let problem = describe_quiet_gradle(root.path(), &CheckStep::new(command));
            assert_eq!(problem.is_some(), expected, "{command}");
        }
    }
}
