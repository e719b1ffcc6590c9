//! Collects the test results of one command without modifying its command line.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::{env, io};

use serde_json::json;

use super::junit_files::JunitFiles;
use super::lines::LineBuffer;
use super::plugin_reports::{read_plugin_reports, remove_plugin_reports};
use super::runner::{OutputParser, RunContext};
use super::runners::{BOOTSTRAP_PLUGINS, TEST_RUNNERS};
use super::sources::SourceLocator;
use super::task_cache::{ReplayDetector, get_forcing_variables};
use super::test_result::ParsedTestResults;
use crate::error::Result;
use crate::fs::build_io_error;
use crate::fs::temp_dir::LockedTempDir;

/// Output beyond this many lines is not parsed, which bounds memory use.
const MAX_OUTPUT_LINES: usize = 5_000_000;

/// Collects results from, in order of priority: configured JUnit XML, plugin reports, output.
pub struct TestCollector<'a> {
    context: &'a RunContext<'a>,
    /// Holds the plugins and their reports, outside the work tree.
    plugin_directory: LockedTempDir,
    junit_files: Option<JunitFiles>,
    line_buffer: LineBuffer,
    line_count: usize,
    parsers: Vec<Box<dyn OutputParser>>,
    replay_detector: ReplayDetector,
}

impl<'a> TestCollector<'a> {
    /// Installs the plugins and snapshots existing reports. Call it before the command starts.
    pub fn new(context: &'a RunContext<'a>) -> Result<Self> {
        let parent = context
            .isolation
            .map_or_else(env::temp_dir, |session| session.writable_directory().into());
        let plugin_directory = LockedTempDir::new_in(&parent)
            .and_then(|plugin_directory| {
                install_plugins(plugin_directory.path(), context).map(|()| plugin_directory)
            })
            .map_err(|error| build_io_error("write in", &parent, &error))?;

        Ok(Self {
            context,
            plugin_directory,
            junit_files: JunitFiles::snapshot_before_run(context.root, context.step),
            line_buffer: LineBuffer::default(),
            line_count: 0,
            parsers: TEST_RUNNERS.iter().map(|runner| (runner.create_parser)()).collect(),
            replay_detector: ReplayDetector::default(),
        })
    }

    /// Returns the environment variables to set, each combined with its `inherited` value.
    pub fn build_variables(
        &self,
        inherited: impl Fn(&str) -> Option<OsString>,
    ) -> Vec<(OsString, OsString)> {
        let directory = self.plugin_directory.path().to_string_lossy();
        let prepend_value = |name: &str, addition: &str, separator: &str| {
            let mut value = OsString::from(addition);
            if let Some(inherited_value) = inherited(name).filter(|text| !text.is_empty()) {
                value.extend([separator.into(), inherited_value]);
            }
            (OsString::from(name), value)
        };

        // Additions come first, so that the user's options, which come last, take precedence.
        let preload = format!("--require {}", json!(format!("{directory}/node/preload.cjs")));
        let mut variables = vec![
            prepend_value("PYTHONPATH", &format!("{directory}/python"), ":"),
            prepend_value("NODE_OPTIONS", &preload, " "),
        ];
        let runner_variables =
            TEST_RUNNERS.iter().flat_map(|runner| (runner.variables)(self.context));
        variables
            .extend(runner_variables.map(|(name, addition)| prepend_value(name, &addition, " ")));
        let forcing_variables = get_forcing_variables();
        variables.extend(forcing_variables.map(|(name, value)| (name.into(), value.into())));
        variables
    }

    /// Parses the next chunk of the command's output.
    pub fn on_output(&mut self, bytes: &[u8]) {
        if self.line_count > MAX_OUTPUT_LINES {
            return;
        }
        self.line_buffer.push(bytes, |line| {
            self.line_count += 1;
            self.replay_detector.read_line(line);
            match self.parsers.iter_mut().find(|parser| parser.is_exclusive()) {
                Some(exclusive_parser) => exclusive_parser.parse_line(line),
                None => self.parsers.iter_mut().for_each(|parser| parser.parse_line(line)),
            }
        });
    }

    /// Discards the results so far, before the command is restarted.
    pub fn reset(&mut self) {
        self.parsers = TEST_RUNNERS.iter().map(|runner| (runner.create_parser)()).collect();
        (self.line_buffer, self.line_count) = Default::default();
        self.replay_detector = ReplayDetector::default();
        remove_plugin_reports(&self.plugin_directory.path().join("reports"));
    }

    /// Returns the collected results, or `None` if no runner was recognized.
    pub fn finish(mut self) -> Option<ParsedTestResults> {
        self.on_output(b"\n");
        let sources =
            SourceLocator::new(self.context.root, &self.context.step.cwd, self.context.manifest)
                .with_visible_root(self.context.visible_root());
        let reports = read_plugin_reports(&self.plugin_directory.path().join("reports"), &sources);

        let reported_runners: HashSet<&str> =
            reports.iter().map(|(name, _)| name.as_str()).collect();
        let unreported = TEST_RUNNERS
            .iter()
            .zip(self.parsers)
            .filter(|(runner, _)| !reported_runners.contains(runner.name));
        let mut output_results: Vec<ParsedTestResults> =
            unreported.filter_map(|(_, parser)| parser.finish(&sources)).collect();
        if self.line_count > MAX_OUTPUT_LINES && !output_results.is_empty() {
            output_results.push(ParsedTestResults::from_problem(format!(
                "its output is past {MAX_OUTPUT_LINES} lines"
            )));
        }
        let runner_results = reports
            .into_iter()
            .map(|(_, results)| results)
            .chain(output_results)
            .reduce(ParsedTestResults::merge);

        let results = match self.junit_files {
            Some(junit_files) => {
                Some(prefer_runner_failures(runner_results, junit_files.read_after_run(&sources)))
            }
            None => runner_results,
        };

        // A replay comes first, since it explains other problems such as an old report.
        let directory = self.context.root.join(&self.context.step.cwd);
        let replay =
            self.replay_detector.describe_replay(&directory).map(ParsedTestResults::from_problem);
        replay.into_iter().chain(results).reduce(ParsedTestResults::merge)
    }
}

/// Returns `junit_results`, unless only `runner_results` contains a failure.
fn prefer_runner_failures(
    runner_results: Option<ParsedTestResults>,
    junit_results: ParsedTestResults,
) -> ParsedTestResults {
    match runner_results {
        Some(runner_results)
            if runner_results.counts.failed > 0 && junit_results.counts.failed == 0 =>
        {
            ParsedTestResults { problems: junit_results.problems, ..runner_results }
        }
        _ => junit_results,
    }
}

fn install_plugins(directory: &Path, context: &RunContext) -> io::Result<()> {
    for subdirectory in ["python", "node", "reports"] {
        std::fs::create_dir(directory.join(subdirectory))?;
    }
    for (path, source) in
        TEST_RUNNERS.iter().flat_map(|runner| runner.plugin_files).chain(BOOTSTRAP_PLUGINS)
    {
        std::fs::write(directory.join(path), source)?;
    }

    let plugin_config = json!({
        "root": context.visible_root().to_string_lossy(),
        "origin": context.original_root().map(Path::to_string_lossy),
        "narrowing": context.test_filter,
    });
    std::fs::write(directory.join("order.json"), plugin_config.to_string())
}
