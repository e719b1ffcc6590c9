//! Lists commits and their changes.

use std::ops::Range;

use super::discovery::discover_repository;
use super::object_id::{Commit, FileChange, ObjectId};
use super::subprocess::Git;
use super::work_tree::{decode_path, parse_blob};
use crate::error::{Error, Result};
use crate::fs::{SizeLimit, read_utf8};
use crate::secrets::detection::redact_secrets;
use crate::util::time::UnixMillis;

/// A commit with its first parent and its changes.
pub struct CommitEntry {
    pub commit: Commit,
    pub parent: Option<ObjectId>,
    pub changes: Vec<FileChange>,
}

/// A page of a range's commits, newest first.
pub struct CommitPage {
    pub commits: Vec<CommitEntry>,
    /// Set if only exact renames were detected, since a partial clone may lack the blobs.
    pub may_lack_renames: bool,
}

impl Git {
    /// Returns the commits in `since..head` at `indices`, counted from the newest. A merge has only
    /// the changes that it introduced itself.
    pub fn list_commits(
        &self,
        since: Option<&ObjectId>,
        head: &ObjectId,
        indices: Range<usize>,
    ) -> Result<CommitPage> {
        let range = format_revision_range(since, head);
        let skip = format!("--skip={}", indices.start);
        let raw_options =
            ["--topo-order", "--raw", "--no-abbrev", "-c", "--no-ext-diff", "--no-textconv"];
        let read_page = |renames, may_lack_renames| {
            let options = [&raw_options[..], &[&skip, renames]].concat();
            Ok(CommitPage {
                commits: self.read_log(&range, indices.len(), &options)?,
                may_lack_renames,
            })
        };

        read_page("--find-renames", false).or_else(|_| read_page("--find-renames=100%", true))
    }

    /// Returns the changes of `commit`.
    pub fn list_commit_changes(&self, commit: &ObjectId) -> Result<Vec<FileChange>> {
        let entries = self.list_commits(None, commit, 0..1)?.commits;
        Ok(entries.into_iter().flat_map(|entry| entry.changes).collect())
    }

    /// Returns each merge in `since..head` once per parent that it differs from, with that diff.
    pub fn list_merges(
        &self,
        since: Option<&ObjectId>,
        head: &ObjectId,
        max_count: usize,
    ) -> Result<Vec<(Commit, Vec<FileChange>)>> {
        self.read_log_changes(
            &format_revision_range(since, head),
            max_count,
            &["--merges", "--diff-merges=separate", "--raw", "--no-abbrev", "--no-renames"],
        )
    }

    /// Returns the first-parent commits, newest first. A merge has all changes that it brings in.
    pub fn list_first_parent_changes(
        &self,
        since: Option<&ObjectId>,
        head: &ObjectId,
        max_count: usize,
    ) -> Result<Vec<(Commit, Vec<FileChange>)>> {
        self.read_log_changes(
            &format_revision_range(since, head),
            max_count,
            &["--first-parent", "--raw", "--no-abbrev", "--no-renames"],
        )
    }

    /// Returns commits with their first parents, newest first. Merges have no changes.
    pub fn list_commits_with_parents(
        &self,
        since: Option<&ObjectId>,
        head: &ObjectId,
        max_count: usize,
    ) -> Result<Vec<CommitEntry>> {
        let options = ["--topo-order", "--raw", "--no-abbrev", "--no-renames", "--no-diff-merges"];

        // `--topo-order` makes git read all history first. A linear history needs no sorting, and
        // otherwise the first-parent ancestor at depth `max_count` bounds the range.
        let unsorted =
            self.read_log(&format_revision_range(since, head), max_count, &options[1..])?;
        if unsorted.iter().all(|entry| !entry.commit.is_merge) {
            return Ok(unsorted);
        }
        let lower_bound =
            if since.is_none() { self.find_nth_ancestor(head, max_count)? } else { None };
        self.read_log(
            &format_revision_range(since.or(lower_bound.as_ref()), head),
            max_count,
            &options,
        )
    }

    /// Returns the first-parent ancestor of `head` at depth `count`.
    pub fn find_nth_ancestor(&self, head: &ObjectId, count: usize) -> Result<Option<ObjectId>> {
        let skip = format!("--skip={count}");
        Ok(self
            .query_ids(&["rev-list", "--first-parent", &skip, "--max-count=1", &head.0, "--"])?
            .pop())
    }

    /// Returns the files at or below `paths` that differ from `HEAD`; only new ones if `only_new`.
    pub fn list_uncommitted_paths(&self, paths: &[&str], only_new: bool) -> Result<Vec<String>> {
        let status = ["status", "--porcelain", "-z", "-uall", "--no-renames", "--ignored", "--"];
        let output = self.run_for_text(&[&status, paths].concat())?;

        let entries = output.split('\0').filter_map(|entry| entry.split_at_checked(3));
        let selected = entries.filter(|(code, _)| !only_new || code.starts_with(['?', '!', 'A']));
        Ok(selected.map(|(_, path)| path.to_owned()).collect())
    }

    /// Returns the files at or below `paths` in the latest commit that changed any of them or, if
    /// `only_new`, that added any.
    pub fn list_last_committed_paths(&self, paths: &[&str], only_new: bool) -> Result<Vec<String>> {
        let diff_filter = if only_new { "--diff-filter=A" } else { "--diff-filter=AM" };
        let log = [
            "log",
            "-1",
            "--format=",
            "--name-only",
            "-z",
            "--no-renames",
            diff_filter,
            "HEAD",
            "--",
        ];
        let output = self.run_for_text(&[&log, paths].concat())?;
        Ok(output.split('\0').filter(|path| !path.is_empty()).map(str::to_owned).collect())
    }

    /// Returns the latest `max_count` commits of `head`, newest first.
    pub fn list_recent_commits(&self, head: &ObjectId, max_count: usize) -> Result<Vec<Commit>> {
        Ok(self
            .read_log_changes(&head.0, max_count, &[])?
            .into_iter()
            .map(|(commit, _)| commit)
            .collect())
    }

    /// Returns the number of commits in `since..head`, capped at `max_count`.
    pub fn count_commits(
        &self,
        since: Option<&ObjectId>,
        head: &ObjectId,
        max_count: usize,
    ) -> Result<usize> {
        let max_count_option = format!("--max-count={max_count}");
        let output = self.run_for_text(&[
            "rev-list",
            "--count",
            &max_count_option,
            &format_revision_range(since, head),
            "--",
        ])?;
        output.trim().parse().map_err(|_| {
            Error::input(format!("git counted \"{output}\" commits"), "Check `git --version`.")
        })
    }

    /// Returns the latest first-parent commit of `head` at or before `timestamp`.
    pub fn find_commit_at_time(
        &self,
        head: &ObjectId,
        timestamp: UnixMillis,
    ) -> Result<Option<ObjectId>> {
        let before = format!("--min-age={}", timestamp.0 / 1000);
        Ok(self.query_ids(&["rev-list", "-1", "--first-parent", &before, &head.0, "--"])?.pop())
    }

    /// Returns the latest `max_count` first-parent commits of `head`, newest first.
    pub fn list_first_parent_commits(
        &self,
        head: &ObjectId,
        max_count: usize,
    ) -> Result<Vec<Commit>> {
        Ok(self
            .read_log_changes(&head.0, max_count, &["--first-parent", "-s"])?
            .into_iter()
            .map(|(commit, _)| commit)
            .collect())
    }

    /// Returns the commits in `since..head` that changed `path`, newest first.
    pub fn list_file_commits(
        &self,
        path: &str,
        since: Option<&ObjectId>,
        head: &ObjectId,
    ) -> Result<Vec<Commit>> {
        const MAX_FILE_COMMITS: usize = 500;
        let entries = self.read_log_for_paths(
            &format_revision_range(since, head),
            MAX_FILE_COMMITS,
            &["--topo-order"],
            &[path],
        )?;
        Ok(entries.into_iter().map(|entry| entry.commit).collect())
    }

    /// Runs git with `args` and parses each output line as an object id.
    pub(super) fn query_ids(&self, args: &[&str]) -> Result<Vec<ObjectId>> {
        Ok(self.run_for_text(args)?.lines().map(|id| ObjectId(id.to_owned())).collect())
    }

    fn read_log_changes(
        &self,
        range: &str,
        max_count: usize,
        options: &[&str],
    ) -> Result<Vec<(Commit, Vec<FileChange>)>> {
        let entries = self.read_log(range, max_count, options)?.into_iter();
        Ok(entries.map(|CommitEntry { commit, changes, .. }| (commit, changes)).collect())
    }

    fn read_log(
        &self,
        range: &str,
        max_count: usize,
        options: &[&str],
    ) -> Result<Vec<CommitEntry>> {
        self.read_log_for_paths(range, max_count, options, &[])
    }

    fn read_log_for_paths(
        &self,
        range: &str,
        max_count: usize,
        options: &[&str],
        paths: &[&str],
    ) -> Result<Vec<CommitEntry>> {
        // Fields are NUL-terminated, the only byte that cannot occur in a message or a path.
        let format = "--format=%H%x00%P%x00%ct%x00%an%x00%s%x00%b";
        let max_count_option = format!("--max-count={max_count}");
        let output = self.run_for_bytes(
            &[
                &["log", "-z", "--encoding=UTF-8", "--no-notes", format, &max_count_option],
                options,
                &["--end-of-options", range, "--"],
                paths,
            ]
            .concat(),
            &[],
        )?;
        let mut fields = output.split(|byte| *byte == 0);
        let mut commits: Vec<CommitEntry> = Vec::new();

        while let Some(field) = fields.next().map(<[u8]>::trim_ascii) {
            let mut read_field =
                || String::from_utf8_lossy(fields.next().unwrap_or_default()).into_owned();

            if field.starts_with(b":") {
                let change = parse_raw_change(field, &mut fields);
                if let (Some(entry), Some(change)) = (commits.last_mut(), change) {
                    entry.changes.push(change);
                }
            } else if !field.is_empty() {
                let parents = read_field();
                let commit = Commit {
                    id: ObjectId(decode_path(field)),
                    is_merge: parents.contains(' '),
                    timestamp: UnixMillis::from_seconds(read_field().parse().unwrap_or(0)),
                    author: read_field(),
                    subject: redact_secrets(&read_field()).into_owned(),
                    body: redact_secrets(&read_field()).into_owned(),
                };
                let parent = parents.split_whitespace().next().map(|id| ObjectId(id.to_owned()));
                commits.push(CommitEntry { commit, parent, changes: Vec::new() });
            }
        }

        Ok(commits)
    }

    /// Returns the changes between the commits `from` and `to`, without rename detection.
    pub fn diff_commits(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<FileChange>> {
        let options =
            ["diff-tree", "-r", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none"];
        let output = self.run_for_bytes(
            &[&options[..], &["--end-of-options", &from.0, &to.0, "--"]].concat(),
            &[],
        )?;
        let mut fields = output.split(|byte| *byte == 0);
        Ok(std::iter::from_fn(|| parse_raw_change(fields.next()?, &mut fields)).collect())
    }

    /// Returns the merge base of `first` and `second`, or `None` if their histories are unrelated.
    pub fn merge_base(&self, first: &ObjectId, second: &ObjectId) -> Result<Option<ObjectId>> {
        Ok(self
            .run_optional(&["merge-base", "--end-of-options", &first.0, &second.0])?
            .map(ObjectId))
    }

    /// Returns the ids of the boundary commits of a shallow clone.
    pub fn list_shallow_boundaries(&self) -> Result<Vec<String>> {
        let Some(dirs) = discover_repository(&self.root).git_dirs else { return Ok(Vec::new()) };
        let shallow_file = read_utf8(&dirs.common_dir.join("shallow"), SizeLimit::STORE)?;
        Ok(shallow_file.iter().flat_map(|text| text.lines()).map(str::to_owned).collect())
    }

    /// Returns the parents of `commit` in order.
    pub fn list_parents(&self, commit: &ObjectId) -> Result<Vec<ObjectId>> {
        let parents = self.run_for_text(&["rev-parse", &format!("{}^@", commit.0)])?;
        Ok(parents.lines().map(|id| ObjectId(id.to_owned())).collect())
    }
}

/// Formats `since..head`, or only `head` if `since` is `None`.
pub(super) fn format_revision_range(since: Option<&ObjectId>, head: &ObjectId) -> String {
    since.map_or_else(|| head.0.clone(), |since| format!("{}..{}", since.0, head.0))
}

/// Parses a raw diff `header` of the form `:mode mode id id status`, which has another colon, mode
/// and id for each additional parent. Takes the paths from `fields`.
fn parse_raw_change<'a>(
    header: &[u8],
    fields: &mut impl Iterator<Item = &'a [u8]>,
) -> Option<FileChange> {
    let parent_count = header.iter().take_while(|byte| **byte == b':').count();
    let words: Vec<&[u8]> = header[parent_count..].split(|byte| *byte == b' ').collect();
    let parse_side =
        |index: usize| parse_blob(words.get(index)?, words.get(parent_count + 1 + index)?);

    // A rename has two paths, the old one first.
    let is_rename = parent_count == 1 && words.last()?.starts_with(b"R");
    let old_path = if is_rename { fields.next().map(decode_path) } else { None };
    Some(FileChange {
        path: decode_path(fields.next()?),
        old_path,
        old: parse_side(0),
        new: parse_side(parent_count),
    })
}
