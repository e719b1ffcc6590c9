//! Task runners that cache results: the variables that force a fresh run, and the output that
//! shows that a task was replayed or skipped anyway.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::checks::script_names::{contains_word, is_check_name, is_test_name};
use crate::fs::is_executable;
use crate::util::text;

/// The fix for a Gradle test task that did not run.
pub const GRADLE_FIX: &str = "add `--rerun-tasks` to the command, or `--rerun` after the task";

struct CachingTool {
    name: &'static str,
    /// Environment variables for every run. They replace inherited values.
    variables: &'static [(&'static str, &'static str)],
    /// Text that every line which matches `pattern` contains one of. It avoids the regex.
    markers: &'static [&'static str],
    /// Captures the name of one cached `task`, or the `count` of all of them in a summary.
    pattern: &'static str,
    /// Whether a cached task makes the run stale. A cached compilation does not.
    is_relevant: fn(task: &str) -> bool,
    fix: &'static str,
}

const TOOLS: &[CachingTool] = &[
    CachingTool {
        name: "turbo",
        variables: &[("TURBO_FORCE", "true")],
        markers: &["cache hit", "Cached:"],
        pattern: r"^(?:(?<task>\S+): )?cache hit\b.*(?:replaying|suppressing)|^\s*Cached:\s+(?<count>\d+) cached",
        is_relevant: is_not_build_task,
        fix: "pass `--force`, or let `TURBO_FORCE` reach it",
    },
    CachingTool {
        name: "nx or lerna",
        variables: &[("NX_SKIP_NX_CACHE", "true")],
        markers: &[" cache"],
        pattern: r"(?<task>\S+:\S+)(?: -\S+)*\s+\[(?:local cache|remote cache|existing outputs match the cache)|read the output from the cache instead of running the command for (?<count>\d+)",
        is_relevant: is_not_build_task,
        fix: "pass `--skip-nx-cache`",
    },
    CachingTool {
        name: "moon",
        variables: &[("MOON_CACHE", "off")],
        markers: &["cached"],
        pattern: r"^\W*(?<task>\S+:\S+) \(cached\b|^\s*Tasks: \d+ completed \((?<count>\d+) cached",
        is_relevant: is_not_build_task,
        fix: "pass `--force` or `--cache off`",
    },
    CachingTool {
        name: "wireit",
        // Only the `simple` logger names the scripts that it skips.
        variables: &[("WIREIT_CACHE", "none"), ("WIREIT_LOGGER", "simple")],
        markers: &["✅"],
        pattern: r"^✅ ?(?:\[(?<task>.+)\] )?(?:Already fresh|Restored from cache)|^✅ Ran \d+ scripts? and skipped (?<count>\d+)",
        is_relevant: is_not_build_task,
        fix: "first delete the package's `.wireit`, or remove `files` from the script",
    },
    CachingTool {
        name: "Gradle",
        variables: &[],
        markers: &["UP-TO-DATE", "FROM-CACHE"],
        pattern: r"^(?:> Task )?(?<task>:\S+) (?:UP-TO-DATE|FROM-CACHE)$",
        is_relevant: is_gradle_test_task,
        fix: GRADLE_FIX,
    },
    CachingTool {
        name: "Maven",
        variables: &[],
        markers: &["(cached)"],
        pattern: r"Skipping plugin execution \(cached\): (?<task>(?:surefire|failsafe):\S*test)",
        is_relevant: |_| true,
        fix: "pass `-Dmaven.build.cache.skipCache=true`",
    },
    CachingTool {
        name: "Bazel",
        variables: &[],
        markers: &["cached) PASSED", "Executed 0 "],
        pattern: r"^(?<task>@*[\w.~+-]*//\S+)\s+\((?:\d+/\d+ )?cached\) PASSED|^Executed 0 out of (?<count>\d+) tests?: \d+ tests? pass",
        is_relevant: |_| true,
        fix: "pass `--nocache_test_results` (`--cache_test_results=no`)",
    },
    CachingTool {
        name: "Pants",
        variables: &[("PANTS_TEST_FORCE", "true")],
        markers: &[" succeeded "],
        pattern: r"^✓ (?<task>\S+) succeeded .*\((?:memoized|cached \w+)\)",
        is_relevant: |_| true,
        fix: "pass `--force` after `test`",
    },
    CachingTool {
        name: "go test",
        variables: &[],
        markers: &["(cached)"],
        pattern: r"ok  (?:\t|\\t)(?<task>[^\s\\]+)(?:\t|\\t)\(cached\)",
        is_relevant: |_| true,
        fix: "pass `-count=1`",
    },
    CachingTool {
        name: "make",
        variables: &[],
        markers: &["is up to date", "Nothing to be done"],
        // Automake recurses with `check` into directories that have no tests.
        pattern: r"^g?make(?:\[\d+\])?: [`'‘](?<task>[^'’]+)['’] is up to date|^g?make: Nothing to be done for [`'‘](?<goal>[^'’]+)|^g?make\[\d+\]: Nothing to be done for [`'‘](?<subgoal>tests?)['’]",
        is_relevant: is_check_name,
        fix: "declare the target `.PHONY`, or pass `-B` (`--always-make`)",
    },
    CachingTool {
        name: "Task",
        variables: &[],
        markers: &["is up to date"],
        pattern: r#"^task: Task "(?<task>[^"]+)" is up to date"#,
        is_relevant: is_check_name,
        fix: "pass `--force`",
    },
];

/// The compiled `pattern` of each of `TOOLS`.
static PATTERNS: LazyLock<Vec<Option<Regex>>> =
    LazyLock::new(|| TOOLS.iter().map(|tool| Regex::new(tool.pattern).ok()).collect());

/// Returns the environment variables that make task runners bypass their caches.
pub fn get_forcing_variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    TOOLS.iter().flat_map(|tool| tool.variables).copied()
}

fn is_not_build_task(task: &str) -> bool {
    const BUILD_WORDS: &[&str] = &["build", "bundle", "codegen", "compile", "generate", "tsc"];

    // The first part is the package, whose name says nothing about the task.
    let name = task.split_once([':', '#']).map_or(task, |(_, name)| name);
    let is_build = contains_word(name, BUILD_WORDS) || task.starts_with("build:");
    !is_build || is_test_name(name)
}

/// Matches `:test`, `:app:integrationTest` and `:testDebugUnitTest`, and not `:compileTestJava`.
fn is_gradle_test_task(task: &str) -> bool {
    const PREPARATION_VERBS: &[&str] =
        &["assemble", "checkstyle", "clean", "compile", "detekt", "generate", "pmd", "spotbugs"];

    let name = task.rsplit(':').next().unwrap_or(task);
    let is_preparation = PREPARATION_VERBS.iter().any(|verb| name.starts_with(verb))
        || contains_word(name, &["for", "java", "kotlin", "link", "lint", "package"]);
    name == "test" || name.ends_with("Test") && !is_preparation
}

#[derive(Default)]
struct CacheHits {
    /// The relevant tasks that the output names.
    tasks: BTreeSet<String>,
    /// The lines that name a cached task, relevant or not.
    line_count: usize,
    /// The sum of the summaries, which also counts tasks whose lines are hidden.
    summary_count: usize,
}

/// Collects the cache hits in the output of one command.
#[derive(Default)]
pub struct ReplayDetector {
    hits: [CacheHits; TOOLS.len()],
}

impl ReplayDetector {
    /// Reads the next `line` of output, which has no escape sequences.
    pub fn read_line(&mut self, line: &str) {
        const MAX_TASKS: usize = 100;

        for (index, tool) in TOOLS.iter().enumerate() {
            if !tool.markers.iter().any(|marker| line.contains(marker)) {
                continue;
            }
            let Some(captures) = PATTERNS[index].as_ref().and_then(|regex| regex.captures(line))
            else {
                continue;
            };

            let hits = &mut self.hits[index];
            if let Some(count) = captures.name("count") {
                let count = count.as_str().parse().unwrap_or(usize::MAX);
                hits.summary_count = hits.summary_count.saturating_add(count);
                continue;
            }

            hits.line_count += 1;
            let task =
                captures.iter().skip(1).flatten().next().map_or("a task", |name| name.as_str());
            if (tool.is_relevant)(task) && hits.tasks.len() < MAX_TASKS {
                hits.tasks.insert(text::truncate_chars(task, 80));
            }
        }
    }

    /// Returns why the run is not fresh, and the fix. `directory` is where the command started.
    pub fn describe_replay(self, directory: &Path) -> Option<String> {
        TOOLS.iter().zip(self.hits).find_map(|(tool, mut hits)| {
            // In `make tests && ./tests`, the target is a program and its run follows.
            hits.tasks.retain(|task| {
                let path = directory.join(task);
                !(path.is_file() && is_executable(&path))
            });

            let tasks = if !hits.tasks.is_empty() {
                text::join_truncated(&hits.tasks, 3)
            } else if hits.summary_count > hits.line_count {
                text::format_count(hits.summary_count, "task")
            } else {
                return None;
            };
            Some(format!(
                "{} reused an earlier result for {tasks}; to rerun, {}",
                tool.name, tool.fix
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(output: &str) -> Option<String> {
        let mut detector = ReplayDetector::default();
        output.lines().for_each(|line| detector.read_line(line));
        detector.describe_replay(Path::new("/nonexistent"))
    }

    #[test]
    fn a_replay_names_the_option_that_reruns_it() {
        for (output, option) in [
            ("shop:test: cache hit, replaying logs 36a9", "--force"),
            ("cache hit, suppressing logs 36a9", "--force"),
            ("shop:build: cache hit, replaying logs 1\nCached:    2 cached, 2 total", "--force"),
            ("> nx run shop:test  [local cache]", "--skip-nx-cache"),
            (
                "✔  nx run shop:test  [existing outputs match the cache, left as is]",
                "--skip-nx-cache",
            ),
            (
                "Lerna (powered by Nx) read the output from the cache instead of running the \
                 command for 1 out of 1 tasks.",
                "--skip-nx-cache",
            ),
            ("▪▪▪▪ shop:test (cached, 1ec53c21)", "--cache off"),
            ("Tasks: 2 completed (1 cached)", "--cache off"),
            ("✅ [test] Already fresh", ".wireit"),
            ("✅ Ran 0 scripts and skipped 1 in 0s.", ".wireit"),
            ("> Task :test UP-TO-DATE", "--rerun"),
            ("> Task :app:testDebugUnitTest FROM-CACHE", "--rerun"),
            ("[INFO] Skipping plugin execution (cached): surefire:test", "skipCache"),
            ("//app:cart_test      (cached) PASSED in 0.3s", "--nocache_test_results"),
            ("Executed 0 out of 2 tests: 2 tests pass.", "--nocache_test_results"),
            ("✓ src/cart_test.py:tests succeeded in 0.4s (memoized).", "--force"),
            ("ok  \tshop/cart\t(cached)", "-count=1"),
            (r#"{"Action":"output","Output":"ok  \tshop\t(cached)\n"}"#, "-count=1"),
            ("make: 'test' is up to date.", ".PHONY"),
            ("make[1]: `.tests-passed' is up to date.", ".PHONY"),
            ("make: Nothing to be done for 'check'.", ".PHONY"),
            ("task: Task \"test\" is up to date", "--force"),
        ] {
            assert!(describe(output).is_some_and(|message| message.contains(option)), "{output}");
        }
    }

    #[test]
    fn a_fresh_run_or_a_cached_compilation_is_no_replay() {
        for output in [
            "shop:test: cache bypass, force executing 36a9\nCached:    0 cached, 1 total",
            "tests:build: cache hit, replaying logs 36a9\nCached:    1 cached, 2 total",
            "✅ [build] Already fresh\n✅ [test] Executed successfully",
            "> Task :compileTestJava UP-TO-DATE\n> Task :testClasses UP-TO-DATE\n> Task :test",
            "> Task :cleanTest UP-TO-DATE\n> Task :check UP-TO-DATE",
            "[INFO] Skipping plugin execution (cached): compiler:testCompile",
            "//app:cart_test      PASSED in 0.3s\nExecuted 1 out of 1 test: 1 test passes.",
            "ok  \tshop/cart\t0.01s",
            "make: Nothing to be done for 'all'.\nmake[2]: Nothing to be done for 'check'.",
            "ok 1 - reports a cache hit, replaying nothing",
            "checking for gcc... (cached) gcc",
        ] {
            assert_eq!(describe(output), None, "{output}");
        }
    }
}
