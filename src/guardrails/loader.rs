//! Loads the text that guardrails are tested on: the work tree, past commits and branch changes.

use super::rule::{
    BacktestCorpus, Guardrail, GuardrailMatch, GuardrailViolation, MAX_BACKTEST_COMMITS,
};
use crate::config::parse_config;
use crate::config::settings::Config;
use crate::error::Result;
use crate::fs::decode::{decode_text, is_binary};
use crate::fs::{SizeLimit, is_binary_file, read_bytes};
use crate::git::object_id::{Blob, Commit, FileChange, ObjectId};
use crate::git::objects::ObjectReader;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::commit_range::CommitRangeCache;
use crate::history::revision::subtract_multiset;
use crate::history::revision_loader::ContentReader;
use crate::project::loader::scan_work_tree;
use crate::project::workspace::Workspace;
use crate::util::paths;
use crate::util::paths::CONFIG_FILE;
use crate::util::read_error::{Partial, ReadError, ReadErrorKind};

/// The total size limit. Files beyond it are listed as unread.
const MAX_CORPUS_BYTES: usize = 512 << 20;

/// Loads the work tree's text files and the patches of recent commits.
pub fn load_corpus(workspace: &Workspace) -> Result<BacktestCorpus> {
    let tree = scan_work_tree(workspace)?;
    let load_commits = |head| workspace.git.list_commit_patches(head, MAX_BACKTEST_COMMITS);

    std::thread::scope(|scope| {
        let commits = scope.spawn(|| tree.head.as_ref().map_or(Ok(Vec::new()), load_commits));
        let corpus = read_corpus_files(workspace, &tree);
        let commits = commits.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(BacktestCorpus { commits, ..corpus })
    })
}

/// Loads the work tree's text files, without commits.
pub fn load_work_tree_corpus(workspace: &Workspace) -> Result<BacktestCorpus> {
    Ok(read_corpus_files(workspace, &scan_work_tree(workspace)?))
}

fn read_corpus_files(workspace: &Workspace, tree: &WorkTreeSnapshot) -> BacktestCorpus {
    let mut corpus = BacktestCorpus::default();
    let mut size = 0;
    let is_file = |path: &&str| {
        tree.manifest
            .get(path)
            .is_some_and(|blob| [Blob::FILE, Blob::EXECUTABLE].contains(&blob.mode))
    };

    for path in tree.manifest.paths().filter(is_file) {
        let file = workspace.join_path(path);
        match read_bytes(&file, SizeLimit::SOURCE) {
            // A sparse checkout lacks it.
            Ok(None) => {}
            Ok(Some(bytes)) if is_binary(&bytes) && !paths::is_source_code(path) => {}
            Ok(Some(bytes)) if size < MAX_CORPUS_BYTES => {
                size += bytes.len();
                corpus.files.push((path.to_owned(), decode_text(&bytes)));
            }
            _ if is_binary_file(&file) => {}
            _ => corpus.unread_paths.push(path.to_owned()),
        }
    }
    corpus
}

/// Returns each valid committed version of the config, oldest first.
pub fn load_config_history(
    workspace: &Workspace,
    since: Option<&ObjectId>,
    head: &ObjectId,
) -> Result<Vec<(Commit, Config)>> {
    let objects = ObjectReader::new(&workspace.git);
    let mut configs = Vec::new();

    for commit in workspace.git.list_file_commits(CONFIG_FILE, since, head)?.into_iter().rev() {
        let bytes =
            objects.read_file(&commit.id, CONFIG_FILE, SizeLimit::CONFIG)?.unwrap_or_default();
        if let Ok(config) = parse_config(&bytes) {
            configs.push((commit, config));
        }
    }
    Ok(configs)
}

/// Returns the forbidden lines that a branch adds. The guardrails of `base` apply from the merge
/// base, and those of `branch_config` from the commit that introduced each.
pub fn load_guardrail_violations(
    contents: &ContentReader,
    branch_config: &Config,
    base: &ObjectId,
) -> Result<Option<Partial<Vec<GuardrailViolation>>>> {
    let workspace = contents.workspace;
    let Some(head) = &contents.tree.head else { return Ok(None) };

    let base_bytes =
        contents.objects.read_file(base, CONFIG_FILE, SizeLimit::CONFIG)?.unwrap_or_default();
    let mut read_errors = Vec::new();
    let base_config = parse_config(&base_bytes).unwrap_or_else(|parse_error| {
        // A typo elsewhere in the file must not disable the guardrails.
        if decode_text(&base_bytes).contains("guardrails") {
            read_errors.push(ReadError::for_path(CONFIG_FILE, ReadErrorKind::Corrupt(parse_error)));
        }
        Config::default()
    });

    let list_line_guardrails = |config: &Config| -> Vec<Guardrail> {
        config
            .guardrails
            .iter()
            .filter(|guardrail| guardrail.forbidden_pattern().is_some())
            .cloned()
            .collect()
    };
    let base_guardrails = list_line_guardrails(&base_config);
    let mut branch_guardrails = list_line_guardrails(branch_config);
    if base_guardrails.is_empty() && branch_guardrails.is_empty() && read_errors.is_empty() {
        return Ok(None);
    }

    let fork = workspace.git.merge_base(base, head)?.unwrap_or_else(|| base.clone());
    branch_guardrails
        .retain(|guardrail| base_guardrails.iter().all(|old| old.key() != guardrail.key()));
    let mut starts = vec![(fork, base_guardrails)];

    // Oldest first, so each branch guardrail is assigned to the first config that has it.
    for (commit, config) in load_config_history(workspace, Some(base), head)? {
        let is_in_config = |guardrail: &mut Guardrail| {
            config.guardrails.iter().any(|old| old.key() == guardrail.key())
        };
        let introduced: Vec<Guardrail> = branch_guardrails.extract_if(.., is_in_config).collect();
        starts.push((commit.id, introduced));
    }

    let mut violations = Vec::new();
    for (start, guardrails) in starts.iter().filter(|(_, guardrails)| !guardrails.is_empty()) {
        let changes =
            CommitRangeCache::default().load_changes(&workspace.git, Some(start), contents.tree)?;
        violations.extend(find_added_violations(contents, &changes, guardrails, &mut read_errors));
    }
    Ok(Some(Partial::new(violations, read_errors)))
}

/// Returns the violations that `changes` add, excluding lines moved between files.
fn find_added_violations(
    contents: &ContentReader,
    changes: &[FileChange],
    guardrails: &[Guardrail],
    read_errors: &mut Vec<ReadError>,
) -> Vec<GuardrailViolation> {
    let mut added = Vec::new();
    let mut removed = Vec::new();

    for change in changes.iter().filter(|change| !paths::is_countersign_path(&change.path)) {
        let path = &change.path;
        if !paths::is_source_code(path) && is_binary_file(&contents.workspace.join_path(path)) {
            continue;
        }

        let (old, new) = match contents.read_versions(change, SizeLimit::SOURCE) {
            Ok(sides) => sides,
            Err(read_error) => {
                let is_missed = change.new.is_some()
                    && guardrails.iter().any(|guardrail| guardrail.applies_to(path));
                read_errors.extend(is_missed.then_some(read_error));
                continue;
            }
        };
        for guardrail in guardrails {
            let old_path = change.old_path.as_ref().unwrap_or(path);
            let match_diff = guardrail.diff_matches((old_path, &old), (path, &new));
            removed.extend(match_diff.removed.iter().map(|(_, line)| guardrail.item_key(line)));
            added.extend(match_diff.added.into_iter().map(|line| GuardrailViolation {
                guardrail: guardrail.clone(),
                matched_line: GuardrailMatch::new(path, line),
                item_key: guardrail.item_key(line.1),
            }));
        }
    }

    // Each removed line accounts for one added line, and no more.
    subtract_multiset(added, removed, |violation| violation.item_key.clone())
}
