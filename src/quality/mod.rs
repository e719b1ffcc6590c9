//! Builds the quality report. docs/quality.md defines each figure.

mod areas;
pub mod loader;
pub mod metrics;
mod rule_statistics;

use std::collections::{BTreeMap, BTreeSet};

use self::areas::{AreaEvent, AreaIndex};
use self::metrics::{
    AreaMetrics, AreaReport, CleanupTask, MONTH_MILLIS, QualityInputs, QualityReport, Ratio,
    TREND_DAYS,
};
use self::rule_statistics::compute_all_statistics;
use crate::audit::detectors::guardrail_broken::KIND;
use crate::audit::detectors::list_code_alerts;
use crate::evaluator::results::compute_agreement;
use crate::git::object_id::Commit;
use crate::guardrails::statistics::backtest_guardrail;
use crate::history::revision::Revision;
use crate::plan::feature_matching::FeatureIndex;
use crate::project::snapshot::ProjectSnapshot;
use crate::stamps::record::StampVerdict;
use crate::stamps::subjects::feature::group_records_by_feature;
use crate::util::{paths, text};

/// The number of cases from which a problem counts as recurring.
const MIN_RECURRENCE_COUNT: usize = 3;
const MAX_CLEANUP_TASKS: usize = 9;

/// Builds the report from `inputs` and `snapshot`, which has the history since `start`.
pub fn build_quality_report(
    snapshot: &ProjectSnapshot,
    inputs: &QualityInputs,
    start: Option<&Commit>,
) -> QualityReport {
    let areas = AreaIndex::from_inputs(inputs);
    let finding_events = collect_finding_events(snapshot, &areas);
    let revise_events = collect_revise_events(snapshot, &areas);
    let (rules, guardrails) = compute_all_statistics(&snapshot.state, inputs);

    QualityReport {
        schema: 1,
        areas: build_area_reports(inputs, &areas, [&finding_events, &revise_events]),
        cleanups: suggest_cleanup_tasks(snapshot, inputs, &areas, &finding_events),
        evaluator: compute_agreement(&snapshot.state),
        caveats: collect_caveats(snapshot, inputs, start),
        rules,
        guardrails,
    }
}

fn collect_finding_events(snapshot: &ProjectSnapshot, areas: &AreaIndex) -> Vec<AreaEvent> {
    let alerts =
        snapshot.history.as_ready().map(|history| list_code_alerts(&snapshot.state, history));
    let event = |(revision, kind, path): (&Revision, _, String)| {
        let timestamp =
            revision.commit.as_ref().map_or(snapshot.clock.now, |commit| commit.timestamp);
        AreaEvent { timestamp, area: areas.resolve_area(&path), kind, path }
    };
    alerts.into_iter().flatten().map(event).collect()
}

/// Returns one event per stamp that returned a feature and per area that the feature touched.
fn collect_revise_events(snapshot: &ProjectSnapshot, areas: &AreaIndex) -> Vec<AreaEvent> {
    let Some(list) = &snapshot.state.list.list else { return Vec::new() };
    let Some(attribution) = snapshot.attribution.as_ready() else { return Vec::new() };
    let feature_index = FeatureIndex::new(list);
    let records = group_records_by_feature(&snapshot.state.ledger, &feature_index);

    let mut events = Vec::new();
    for (records, work) in records.iter().zip(attribution.to_indexed(&feature_index)) {
        let commits = work.iter().flat_map(|work| work.exclusive.iter().chain(&work.shared));
        let paths = commits.flat_map(|commit| commit.changes.iter()).map(|change| &change.path);
        let code = paths.filter(|path| paths::is_source_code(path));
        let touched: BTreeMap<String, &String> =
            code.map(|path| (areas.resolve_area(path), path)).collect();

        for record in records.iter().filter(|record| record.stamp.verdict >= StampVerdict::Revise) {
            events.extend(touched.iter().map(|(area, path)| AreaEvent {
                timestamp: record.stamp.timestamp,
                area: area.clone(),
                kind: record.stamp.verdict.into_str(),
                path: (*path).clone(),
            }));
        }
    }
    events
}

fn build_area_reports(
    inputs: &QualityInputs,
    areas: &AreaIndex,
    [finding_events, revise_events]: [&[AreaEvent]; 2],
) -> Vec<AreaReport> {
    let point_count = inputs.metrics_history.len();
    let mut trends: BTreeMap<String, Vec<AreaMetrics>> = BTreeMap::new();

    for (point, (timestamp, source_metrics)) in inputs.metrics_history.iter().enumerate() {
        let mut add = |area: String, update: &dyn Fn(&mut AreaMetrics)| {
            update(
                &mut trends
                    .entry(area)
                    .or_insert_with(|| vec![AreaMetrics::default(); point_count])[point],
            )
        };
        for (path, file_metrics) in source_metrics {
            add(areas.resolve_area(path), &|sum| {
                sum.tests += file_metrics.test_count;
                sum.debt += file_metrics.marker_count + file_metrics.forbidden_line_count;
            });
        }

        let is_recent = |event: &&AreaEvent| {
            timestamp.add_millis(-MONTH_MILLIS) < event.timestamp && event.timestamp <= *timestamp
        };
        for event in finding_events.iter().filter(is_recent) {
            add(event.area.clone(), &|sum| sum.findings += 1);
        }
        for event in revise_events.iter().filter(is_recent) {
            add(event.area.clone(), &|sum| sum.revisions += 1);
        }
    }

    let mut covered: BTreeMap<String, Ratio> = BTreeMap::new();
    for (path, ratio) in &inputs.coverage {
        let sum = covered.entry(areas.resolve_area(path)).or_default();
        *sum = Ratio { count: sum.count + ratio.count, total: sum.total + ratio.total };
    }

    let area = |(name, trend): (String, Vec<AreaMetrics>)| AreaReport {
        now: trend[point_count - 1],
        month_ago: (point_count == TREND_DAYS.len()).then(|| trend[0]),
        coverage: covered.get(&name).copied(),
        name,
        trend,
    };
    // Untested code gets a row of zeros. A directory of non-code files, or of tests that count
    // towards other areas, does not.
    let current_paths = inputs
        .metrics_history
        .last()
        .into_iter()
        .flat_map(|(_, source_metrics)| source_metrics.keys());
    let code =
        current_paths.filter(|path| paths::is_source_code(path) && !paths::is_test_file(path));
    let with_code: BTreeSet<String> = code.map(|path| areas.resolve_area(path)).collect();
    let is_shown = |area: &AreaReport| {
        with_code.contains(&area.name)
            || area.coverage.is_some()
            || area.trend.iter().any(|metrics| *metrics != AreaMetrics::default())
    };
    trends.into_iter().map(area).filter(is_shown).collect()
}

/// Returns cleanup tasks, largest first, without those that are already open in the list.
fn suggest_cleanup_tasks(
    snapshot: &ProjectSnapshot,
    inputs: &QualityInputs,
    areas: &AreaIndex,
    finding_events: &[AreaEvent],
) -> Vec<CleanupTask> {
    let mut tasks = Vec::new();
    for guardrail in &snapshot.state.settings.config.guardrails {
        let backtest = backtest_guardrail(guardrail, &inputs.corpus);
        let locations = text::join_truncated(
            backtest.examples.iter().map(|example| example.format_location()),
            5,
        );
        tasks.push(CleanupTask {
            title: format!("Pay off the old debt of the guardrail {}", guardrail.name),
            description: format!(
                "Done when no line matches it. See {locations}. {}",
                guardrail.format_advice()
            ),
            count: backtest.match_count,
        });
    }

    // Maps each task title to the path of each case.
    let mut cases: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for event in finding_events.iter().filter(|event| event.kind != KIND.name) {
        let title = format!("Mend the {} findings in {}", event.kind, event.area);
        cases.entry(title).or_default().push(&event.path);
    }
    for (path, file_metrics) in
        inputs.metrics_history.last().into_iter().flat_map(|(_, source_metrics)| source_metrics)
    {
        let title = format!("Settle the leftover markers in {}", areas.resolve_area(path));
        cases
            .entry(title)
            .or_default()
            .extend(std::iter::repeat_n(path.as_str(), file_metrics.marker_count));
    }
    tasks.extend(cases.into_iter().map(|(title, mut paths)| {
        let count = paths.len();
        paths.sort_unstable();
        paths.dedup();
        CleanupTask {
            title,
            description: format!("Done when none is left in {}.", text::join_truncated(paths, 5)),
            count,
        }
    }));

    let open = || {
        snapshot
            .state
            .list
            .list
            .iter()
            .flat_map(|list| list.iter())
            .filter(|feature| !feature.state.is_closed())
    };
    tasks.retain(|task| {
        task.count >= MIN_RECURRENCE_COUNT && open().all(|feature| feature.title() != task.title)
    });
    tasks.sort_by_key(|task| std::cmp::Reverse(task.count));
    tasks.truncate(MAX_CLEANUP_TASKS);
    tasks
}

fn collect_caveats(
    snapshot: &ProjectSnapshot,
    inputs: &QualityInputs,
    start: Option<&Commit>,
) -> Vec<String> {
    let mut caveats = Vec::new();
    if inputs.metrics_history.len() < TREND_DAYS.len() {
        caveats.push("The history does not reach a month back.".to_owned());
    }
    if let Some(start) =
        start.filter(|commit| commit.timestamp > snapshot.clock.now.add_millis(-2 * MONTH_MILLIS))
    {
        caveats.push(format!(
            "Findings are counted only since {}.",
            snapshot.clock.format_full(start.timestamp)
        ));
    }
    if inputs.coverage.is_empty() {
        caveats.push(
            "Coverage is not known: it needs `coverage` on the tests, and a run on this tree."
                .into(),
        );
    }
    if !inputs.corpus.unread_paths.is_empty() {
        caveats
            .push(format!("Not read: {}.", text::join_truncated(&inputs.corpus.unread_paths, 5)));
    }

    match snapshot.history.require_ready() {
        Err(error) => caveats.push(format!("Findings are not known: {}.", error.message)),
        Ok(history) => {
            let revision_errors =
                history.review.revisions.iter().flat_map(|revision| &revision.read_errors);
            let read_errors =
                history.baselines.review.read_error.iter().chain(revision_errors).take(3);
            caveats.extend(
                read_errors.map(|read_error| {
                    format!("Findings may be missing: {}.", read_error.message())
                }),
            );
        }
    }
    caveats
}
