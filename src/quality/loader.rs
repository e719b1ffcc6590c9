//! Loads the history for the quality report, and adds its cleanup tasks to the feature list.

use std::collections::HashMap;

use super::build_quality_report;
use super::metrics::{
    CleanupTask, DAY_MILLIS, FileMetrics, MONTH_MILLIS, QualityInputs, QualityReport,
    SourceMetrics, TREND_DAYS,
};
use crate::audit::leftovers::markers::scan_leftover_lines;
use crate::checks::coverage::load_coverage_ratios;
use crate::error::{Error, Result};
use crate::fs::decode::{decode_text, is_binary};
use crate::fs::{SizeLimit, write_staged};
use crate::git::object_id::{Blob, Commit, ObjectId};
use crate::git::objects::ObjectReader;
use crate::guardrails::loader::{load_config_history, load_corpus};
use crate::guardrails::rule::{Guardrail, MAX_BACKTEST_COMMITS};
use crate::monitor::messages::operations::send_note;
use crate::plan::edit::add_plan_task;
use crate::plan::format::PlanSource;
use crate::plan::loader::work_tree_source::WorkTreeSource;
use crate::plan::lookup::split_plan_id;
use crate::project::loader::load_snapshot;
use crate::project::snapshot::ProjectSnapshot;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::syntax::line_scanner::{may_contain_tests, scan_tests};
use crate::util::paths;
use crate::util::time::UnixMillis;
use crate::workflow::transitions::lock_plans;

/// Returns the commit from which findings count: two months back, but at most 500 commits.
pub fn find_quality_start_commit(workspace: &Workspace, now: UnixMillis) -> Result<Option<Commit>> {
    let Some(head) = workspace.git.resolve_commit("HEAD")? else { return Ok(None) };
    let mut commits = workspace.git.list_first_parent_commits(&head, MAX_BACKTEST_COMMITS)?;

    let old_enough =
        commits.iter().position(|commit| commit.timestamp < now.add_millis(-2 * MONTH_MILLIS));
    commits.truncate(old_enough.map_or(commits.len(), |index| index + 1));
    Ok(commits.pop())
}

/// Loads the metrics history, coverage, corpus and config history.
pub fn load_quality_inputs(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
) -> Result<QualityInputs> {
    let now = snapshot.clock.now;
    let head = snapshot.state.head();
    let guardrails = &snapshot.state.settings.config.guardrails;
    let corpus = load_corpus(workspace)?;

    let mut loader = CommitMetricsLoader {
        workspace,
        objects: ObjectReader::new(&workspace.git),
        guardrails,
        cache: HashMap::new(),
    };
    let mut metrics_history = Vec::new();
    for timestamp in
        TREND_DAYS.iter().filter(|days| **days > 0).map(|days| now.add_millis(-days * DAY_MILLIS))
    {
        if let Some(commit) = head
            .map(|head| workspace.git.find_commit_at_time(head, timestamp))
            .transpose()?
            .flatten()
        {
            metrics_history.push((timestamp, loader.load_metrics(&commit)?));
        }
    }

    let current_files = corpus.files.iter().filter(|(path, _)| is_measured_file(path, guardrails));
    metrics_history.push((
        now,
        current_files
            .map(|(path, text)| (path.clone(), compute_file_metrics(path, text, guardrails)))
            .collect(),
    ));

    let configs = head.map(|head| load_config_history(workspace, None, head)).transpose()?;
    let coverage = load_coverage_ratios(workspace, snapshot);
    Ok(QualityInputs { metrics_history, coverage, corpus, configs: configs.unwrap_or_default() })
}

fn is_project_source(path: &str) -> bool {
    paths::is_source_code(path)
        && !paths::is_vendored_or_generated(path)
        && !paths::is_countersign_path(path)
}

fn is_measured_file(path: &str, guardrails: &[Guardrail]) -> bool {
    is_project_source(path)
        || guardrails
            .iter()
            .any(|guardrail| guardrail.forbidden_pattern().is_some() && guardrail.applies_to(path))
}

/// Measures `text`. The current `guardrails` apply to every commit, so the figures are comparable.
fn compute_file_metrics(path: &str, text: &str, guardrails: &[Guardrail]) -> FileMetrics {
    let tests = may_contain_tests(path).then(|| scan_tests(path, text).names.len());
    FileMetrics {
        test_count: tests.unwrap_or(0),
        marker_count: if is_project_source(path) {
            scan_leftover_lines(path, text).len()
        } else {
            0
        },
        forbidden_line_count: guardrails
            .iter()
            .map(|guardrail| guardrail.find_matches(path, text).len())
            .sum(),
    }
}

struct CommitMetricsLoader<'a> {
    workspace: &'a Workspace,
    objects: ObjectReader,
    guardrails: &'a [Guardrail],
    cache: HashMap<(String, ObjectId), FileMetrics>,
}

impl CommitMetricsLoader<'_> {
    fn load_metrics(&mut self, commit: &ObjectId) -> Result<SourceMetrics> {
        let manifest = self.workspace.git.read_manifest(commit)?;
        let sources = manifest.paths().filter(|path| is_measured_file(path, self.guardrails));
        let mut metrics = SourceMetrics::new();

        for (path, blob) in sources.filter_map(|path| Some((path, manifest.get(path)?))) {
            let key = (path.to_owned(), blob.id);
            let file_metrics = match self.cache.get(&key) {
                Some(file_metrics) => *file_metrics,
                None if blob.mode == Blob::SUBMODULE => continue,
                None => match self.objects.read_blob(path, &key.1, SizeLimit::SOURCE) {
                    Ok(bytes) if is_binary(&bytes) && !is_project_source(path) => {
                        FileMetrics::default()
                    }
                    Ok(bytes) => compute_file_metrics(path, &decode_text(&bytes), self.guardrails),
                    // The work tree's count also omits oversized files.
                    Err(read_error)
                        if read_error.kind == SizeLimit::SOURCE.to_read_error_kind() =>
                    {
                        continue;
                    }
                    Err(read_error) => return Err(read_error.into()),
                },
            };

            self.cache.insert(key, file_metrics);
            metrics.insert(path.to_owned(), file_metrics);
        }
        Ok(metrics)
    }
}

/// Loads the inputs and builds the quality report.
pub fn load_quality_report(workspace: &Workspace) -> Result<QualityReport> {
    workspace.require_repository()?;
    let start = find_quality_start_commit(workspace, UnixMillis::now())?;

    let scoped_workspace =
        start.iter().fold(workspace.clone(), |scoped, commit| scoped.with_baseline(&commit.id));
    let snapshot = load_snapshot(&scoped_workspace);

    let inputs = load_quality_inputs(workspace, &snapshot)?;
    Ok(build_quality_report(&snapshot, &inputs, start.as_ref()))
}

/// Adds `task` to the list, or asks the agent to if the plan is not editable. Returns a message.
pub fn add_cleanup_task(workspace: &Workspace, task: &CleanupTask) -> Result<String> {
    let _lock = lock_plans(workspace)?;
    let state = ProjectStateLoader::new(workspace).load();
    let list = state.list.require_list()?;
    if let Some(existing) =
        list.iter().find(|feature| feature.title() == task.title && !feature.state.is_closed())
    {
        return Ok(format!("It is in the list as {}.", existing.id));
    }

    let file_source = &WorkTreeSource::new(workspace.root());
    let schema_overrides = &state.settings.config.schema_overrides;
    let source = PlanSource {
        plan_id: &list.plan_id,
        project_directory: &state.list.project_directory,
        schema_overrides,
        file_source,
    };
    let added = add_plan_task(&source, task).map_err(|parse_error| {
        Error::input(
            format!("{}: {parse_error}", list.plan_id),
            "It was not edited. Mend it first.",
        )
    })?;

    let Some((id, bytes)) = added else {
        let message = format!("Add this task to the plan: {}. {}", task.title, task.description);
        send_note(workspace, &message, None)?;
        return Ok("This plan is not edited from here, so the agent is asked to add it.".into());
    };
    if file_source.has_changed() {
        return Err(Error::refused(
            "the list has just changed, so it was not edited",
            "Try again.",
        ));
    }

    let path = workspace.join_path(split_plan_id(&list.plan_id).0);
    write_staged(&path, &bytes, workspace.local_store.prepare_staging_directory()?)?;
    Ok(format!("Added to the list as {id}."))
}
