//! Builds the history since the session baseline and locates the newest log entry in it.

use super::changes_since_entry::{ChangeBatchCache, LogEntrySearch};
use super::commit_range::{CommitRange, CommitRangeCache};
use super::revision::find_added;
use super::revision_loader::ContentReader;
use super::{ChangeBatch, LogEntryCheckpoint, SessionHistory};
use crate::audit::leftovers::markers::is_version_bump;
use crate::fs::SizeLimit;
use crate::git::object_id::FileChange;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::discovery::find_discoverable_plan;
use crate::progress_log::log::ParsedLog;
use crate::progress_log::parse_log;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::util::paths;
use crate::util::read_error::ReadError;
use crate::workflow::conditions::log_entry::extract_new_log_text;

const MAX_VERSION_BUMP_FILES: usize = 50;

/// Builds the session history for `range`. Read errors are recorded in the result.
pub(super) fn build_session_history(
    contents: &ContentReader,
    state: &ProjectState,
    range: &CommitRange,
    (range_cache, batch_cache): (&mut CommitRangeCache, &mut ChangeBatchCache),
) -> SessionHistory {
    let tree = contents.tree;
    let excluded_paths = range
        .changes
        .iter()
        .map(|change| change.path.clone())
        .filter(|path| !tree.is_fingerprinted(path));
    let mut session = SessionHistory {
        changes: range.changes.clone(),
        excluded_paths: excluded_paths.collect(),
        version_bumps: find_version_bumps(contents, &range.changes),
        is_plan_untracked: tree.excluded_paths.iter().all(|path| !state.list.is_state_file(path)),
        read_errors: tree.read_errors.iter().cloned().chain(range.truncation_error()).collect(),
        ..SessionHistory::default()
    };

    let log_reader = SessionLogReader { contents, state };
    let result = log_reader.read_into(&mut session, range, range_cache);
    if let Err(read_error) =
        result.and_then(|()| log_reader.locate_latest_entry(&mut session, range, batch_cache))
    {
        session.read_errors.push(read_error);
    }
    session
}

/// Records a checkpoint if the logs gained an entry since the previous one, and returns the
/// current checkpoint. File times are unreliable, so checkpoints order changes against entries.
pub fn record_log_checkpoint(
    workspace: &Workspace,
    state: &ProjectState,
    tree: &WorkTreeSnapshot,
) -> Option<LogEntryCheckpoint> {
    let document = workspace.local_store.last_log_entry()?;
    let text = state.logs.head_and_tail_text();
    if let Ok(Some(previous)) = document.read()
        && extract_new_log_text(&previous.text, &text).is_empty()
    {
        return Some(previous);
    }

    let checkpoint = LogEntryCheckpoint {
        text,
        commit: tree.head.clone(),
        uncommitted: tree.uncommitted_blobs(),
    };
    // If the checkpoint cannot be written, only commits order the changes.
    document.write(&checkpoint).is_ok().then_some(checkpoint)
}

struct SessionLogReader<'a> {
    contents: &'a ContentReader<'a>,
    state: &'a ProjectState,
}

impl SessionLogReader<'_> {
    fn read_into(
        &self,
        session: &mut SessionHistory,
        range: &CommitRange,
        range_cache: &mut CommitRangeCache,
    ) -> Result<(), ReadError> {
        let tree = self.contents.tree;
        session.added_log_text = self.read_added_text(&range.changes)?;
        session.is_plan_updated = self.is_plan_updated(&range.changes)?;
        (session.initial_entry_count, session.lost_entry_count) =
            self.count_lost_entries(&range.changes)?;

        let mut is_uncommitted = false;
        if let Some(newest) = range.change_sets(tree).last() {
            is_uncommitted = !self.read_added_text(&newest.changes)?.is_empty();
            session.batches.push(ChangeBatch::from_changes(&newest.changes, is_uncommitted));
        }

        // A log that git ignores has no previous version to compare with.
        for log in
            self.state.logs.progress_logs().filter(|log| tree.manifest.get(&log.path).is_none())
        {
            session.added_log_text +=
                log.newest_entry().map_or(log.text.as_str(), |entry| log.entry_body(entry));
            is_uncommitted = true;
        }

        let workspace = self.contents.workspace;
        let checkpoint = if is_uncommitted {
            record_log_checkpoint(workspace, self.state, tree)
        } else {
            self.read_checkpoint()
        };
        session.paths_since_entry = checkpoint.and_then(|checkpoint| {
            list_paths_since_checkpoint(workspace, &checkpoint, tree, range_cache)
        });

        Ok(())
    }

    /// Adds the batches back to the newest entry, if only commits show what changed after it.
    fn locate_latest_entry(
        &self,
        session: &mut SessionHistory,
        range: &CommitRange,
        batch_cache: &mut ChangeBatchCache,
    ) -> Result<(), ReadError> {
        let git = &self.contents.workspace.git;
        let tree = self.contents.tree;
        let contains_entry = |batches: &[ChangeBatch]| batches.iter().any(|batch| batch.has_entry);
        if session.added_log_text.is_empty()
            || session.paths_since_entry.is_some()
            || contains_entry(&session.batches)
        {
            return Ok(());
        }

        if let Some(head) = tree.head.clone().filter(|head| Some(head) != range.start.as_ref()) {
            let logs = self.state.logs.progress_logs();
            let logs = logs.map(|log| (log.path.clone(), tree.manifest.get(&log.path))).collect();
            let search = LogEntrySearch { start: range.effective_start().cloned(), head, logs };
            session.batches.extend(
                batch_cache.load_since_entry(git, search, |changes| self.adds_entry(changes))?,
            );
        }

        let rewrite_delta = range
            .change_sets(tree)
            .into_iter()
            .find(|change_set| change_set.is_rewrite_delta && change_set.commit.is_some());
        if let Some(rewrite_delta) = rewrite_delta.filter(|_| !contains_entry(&session.batches)) {
            session.batches.push(ChangeBatch::from_changes(
                &rewrite_delta.changes,
                self.adds_entry(&rewrite_delta.changes)?,
            ));
        }
        session.batches.reverse();
        Ok(())
    }

    /// Returns whether `changes` added a log entry that has not been reverted since.
    fn adds_entry(&self, changes: &[FileChange]) -> Result<bool, ReadError> {
        if self.read_added_text(changes)?.is_empty() {
            return Ok(false);
        }

        let manifest = &self.contents.tree.manifest;
        let extend_to_work_tree =
            |change: &FileChange| FileChange { new: manifest.get(&change.path), ..change.clone() };
        Ok(!self
            .read_added_text(&Vec::from_iter(changes.iter().map(extend_to_work_tree)))?
            .is_empty())
    }

    /// Returns whether `changes` rename a non-JSON plan or modify more than its whitespace.
    fn is_plan_updated(&self, changes: &[FileChange]) -> Result<bool, ReadError> {
        let list = &self.state.list;
        let is_plan_path =
            |path: &str| list.is_state_file(path) || find_discoverable_plan(path).is_some();

        if list.format.is_json() {
            return Ok(false);
        }

        let affects_plan_file = |change: &&FileChange| {
            is_plan_path(&change.path) || change.old_path.as_deref().is_some_and(is_plan_path)
        };
        for change in changes.iter().filter(affects_plan_file) {
            let (old, new) = self.contents.read_versions(change, SizeLimit::LIST)?;
            if change.old_path.is_some() || !old.split_whitespace().eq(new.split_whitespace()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_added_text(&self, changes: &[FileChange]) -> Result<String, ReadError> {
        let mut text = String::new();
        for change in changes
            .iter()
            .filter(|change| self.state.logs.progress_logs().any(|log| log.path == change.path))
        {
            let (old, new) = self.contents.read_versions(change, SizeLimit::LOG)?;
            text += &extract_new_log_text(&old, &new);
        }
        Ok(text)
    }

    /// Returns the checkpoint of the newest entry, if it still matches the text of the logs.
    fn read_checkpoint(&self) -> Option<LogEntryCheckpoint> {
        // Without a readable checkpoint, commits order the changes.
        let document = self.contents.workspace.local_store.last_log_entry()?;
        let checkpoint = document.read().ok()??;
        let text = self.state.logs.head_and_tail_text();

        // The checkpoint of a reverted entry is not deleted, since a stash may restore the entry.
        let has_new_text = |old: &str, new: &str| !extract_new_log_text(old, new).is_empty();
        (!has_new_text(&text, &checkpoint.text) && !has_new_text(&checkpoint.text, &text))
            .then_some(checkpoint)
    }

    /// Returns the log's initial entry count and how many are now in neither it nor an archive.
    fn count_lost_entries(&self, changes: &[FileChange]) -> Result<(usize, usize), ReadError> {
        let Some(main_log) = &self.state.logs.main else { return Ok((0, 0)) };
        let Some(change) = changes.iter().find(|change| change.path == main_log.path) else {
            return Ok((0, 0));
        };

        let old = parse_log(
            &main_log.path,
            self.contents
                .read_text(&main_log.path, change.old.as_ref(), SizeLimit::LOG)?
                .as_bytes(),
        );
        // A heading with an empty body no longer counts as an entry.
        let list_headings = |log: &ParsedLog| -> Vec<String> {
            let with_text =
                log.entries.iter().filter(|entry| !log.entry_body(entry).trim().is_empty());
            with_text.map(|entry| entry.heading.clone()).collect()
        };
        let mut lost_headings = find_added(&list_headings(main_log), &list_headings(&old));

        let may_be_archive =
            |change: &&FileChange| ["md", "txt"].contains(&paths::extension(&change.path));
        for archive in
            changes.iter().filter(may_be_archive).filter(|change| change.path != main_log.path)
        {
            if lost_headings.is_empty() {
                break;
            }
            let text =
                self.contents.read_text(&archive.path, archive.new.as_ref(), SizeLimit::LOG)?;
            lost_headings.retain(|heading| !text.contains(heading));
        }
        // A heading that is still in the log's text may only have stopped parsing as an entry.
        let is_emptied =
            |heading: &String| main_log.entries.iter().any(|entry| entry.heading == *heading);
        lost_headings.retain(|heading| is_emptied(heading) || !main_log.text.contains(heading));
        Ok((old.entries.len(), lost_headings.len()))
    }
}

/// Returns the paths changed since `checkpoint`, or `None` if its commit no longer exists.
fn list_paths_since_checkpoint(
    workspace: &Workspace,
    checkpoint: &LogEntryCheckpoint,
    tree: &WorkTreeSnapshot,
    range_cache: &mut CommitRangeCache,
) -> Option<Vec<String>> {
    let committed =
        range_cache.load_changes(&workspace.git, checkpoint.commit.as_ref(), tree).ok()?;
    let changed_from_commit = committed
        .into_iter()
        .map(|change| change.path)
        .filter(|path| !checkpoint.uncommitted.contains_key(path));
    let changed_again =
        checkpoint.uncommitted.iter().filter(|(path, blob)| tree.manifest.get(path) != **blob);
    Some(changed_from_commit.chain(changed_again.map(|(path, _)| path.clone())).collect())
}

fn may_contain_version(change: &FileChange) -> bool {
    let name = paths::file_name(&change.path).to_lowercase();
    let is_manifest = ["toml", "json", "cfg", "gradle", "yaml"].contains(&paths::extension(&name));
    change.old.is_some()
        && (is_manifest
            || name.contains("version")
            || ["setup.py", "__init__.py"].contains(&name.as_str()))
}

fn find_version_bumps(contents: &ContentReader, changes: &[FileChange]) -> Vec<String> {
    // An unreadable file counts as a code change, which is the stricter interpretation.
    let is_bump = |change: &&FileChange| {
        contents
            .read_versions(change, SizeLimit::CONFIG)
            .is_ok_and(|(old, new)| is_version_bump(&old, &new))
    };

    changes
        .iter()
        .filter(|change| may_contain_version(change))
        .take(MAX_VERSION_BUMP_FILES)
        .filter(is_bump)
        .map(|change| change.path.clone())
        .collect()
}
