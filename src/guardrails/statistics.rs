//! Computes a guardrail's backtest result, grandfathered matches and denials.

use super::rule::{
    BacktestCorpus, BacktestResult, ChangedLines, GrandfatheredMatches, Guardrail, GuardrailMatch,
};
use crate::history::revision::find_added;
use crate::monitor::journal::{DenialSource, JournalEventKind, ShortHash};
use crate::project::snapshot::ProjectState;
use crate::util::time::UnixMillis;

const MAX_EXAMPLES: usize = 100;

/// Returns the matches of `guardrail` in the files and commits of `corpus`.
pub fn backtest_guardrail(guardrail: &Guardrail, corpus: &BacktestCorpus) -> BacktestResult {
    let mut result =
        BacktestResult { examined_commit_count: corpus.commits.len(), ..BacktestResult::default() };

    for (path, text) in &corpus.files {
        let lines = guardrail.find_matches(path, text);
        result.match_count += lines.len();

        let remaining = MAX_EXAMPLES - result.examples.len();
        result
            .examples
            .extend(lines.into_iter().take(remaining).map(|line| GuardrailMatch::new(path, line)));
    }

    let adding = corpus.commits.iter().filter(|(_, files)| adds_guardrail_match(guardrail, files));
    BacktestResult { commits: adding.map(|(commit, _)| commit.clone()).collect(), ..result }
}

/// Returns whether `files` add a match, ignoring lines moved within or between files.
pub fn adds_guardrail_match(guardrail: &Guardrail, files: &[ChangedLines]) -> bool {
    let collect_matches = |get_text: fn(&ChangedLines) -> &str| -> Vec<&str> {
        let lines =
            files.iter().flat_map(|file| guardrail.find_matches(&file.path, get_text(file)));
        lines.map(|(_, line)| line).collect()
    };

    let added = collect_matches(|file| &file.added);
    !added.is_empty() && !find_added(&collect_matches(|file| &file.removed), &added).is_empty()
}

/// Returns the current matches to exempt, except those that violated the `earlier` version.
pub fn compute_grandfathered_matches(
    guardrail: &Guardrail,
    earlier: Option<(&Guardrail, &GrandfatheredMatches)>,
    corpus: &BacktestCorpus,
    timestamp: UnixMillis,
) -> GrandfatheredMatches {
    let scan_file = |(path, text): &(String, String)| {
        let matches = |version: &Guardrail| -> Vec<ShortHash> {
            version
                .find_matches(path, text)
                .into_iter()
                .map(|(_, line)| ShortHash::from_bytes(line))
                .collect()
        };
        let violations = earlier.map(|(old, grandfathered)| {
            find_added(grandfathered.lines.get(path).map_or(&[], Vec::as_slice), &matches(old))
        });

        let hashes = find_added(&violations.unwrap_or_default(), &matches(guardrail));
        (!hashes.is_empty()).then(|| (path.clone(), hashes))
    };

    GrandfatheredMatches { timestamp, lines: corpus.files.iter().filter_map(scan_file).collect() }
}

/// Returns the times of the denials by `denial_source` in the journals of all worktrees.
pub fn list_denial_times(state: &ProjectState, denial_source: &DenialSource) -> Vec<UnixMillis> {
    let events = state.worktrees().flat_map(|worktree| worktree.journal.iter());
    let denials = events.filter(
        |event| matches!(&event.kind, JournalEventKind::Denied { source: Some(source), .. } if source == denial_source),
    );
    denials.map(|event| event.timestamp).collect()
}
