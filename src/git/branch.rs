//! Queries the commits and patches of a branch for a review.

use super::object_id::ObjectId;
use super::subprocess::Git;
use crate::error::Result;
use crate::util::paths;

impl Git {
    /// Returns the commits of `side` that change project files and have no equal patch in `other`.
    pub fn list_unmatched_patches(
        &self,
        other: &ObjectId,
        side: &ObjectId,
    ) -> Result<Vec<ObjectId>> {
        let range = format!("{}...{}", other.0, side.0);
        let marked_ids = self.query_ids(&["rev-list", "--right-only", "--cherry-mark", &range])?;
        let unmatched = marked_ids.iter().filter_map(|id| id.0.strip_prefix('+'));

        let project_commits: Vec<ObjectId> =
            self.list_project_commits(other, side)?.into_iter().map(|(id, _)| id).collect();
        Ok(unmatched
            .map(|id| ObjectId(id.to_owned()))
            .filter(|id| project_commits.contains(id))
            .collect())
    }

    /// Returns the lines that `commits` add and remove, with whitespace preserved.
    pub fn list_changed_lines(&self, commits: &[ObjectId]) -> Result<Vec<String>> {
        let arguments =
            ["log", "--no-walk", "--stdin", "-U0", "--format=", "--no-ext-diff", "--no-textconv"];
        let input: String = commits.iter().flat_map(|id| [&id.0, "\n"]).collect();
        let patches = if commits.is_empty() {
            Vec::new()
        } else {
            self.run_for_bytes(&arguments, input.as_bytes())?
        };

        let patches = String::from_utf8_lossy(&patches);
        Ok(patches.lines().filter(|line| line.starts_with(['+', '-'])).map(str::to_owned).collect())
    }

    /// Returns the commits of `head` that are on no local or remote main branch. Other branches are
    /// not excluded, because they may be copies of `branch`.
    pub fn list_branch_only_commits(&self, branch: &str, head: &ObjectId) -> Result<Vec<ObjectId>> {
        let names =
            ["main", "master", "trunk", "develop"].into_iter().filter(|name| *name != branch);
        // Git treats a pattern without a wildcard as a prefix and appends `/*`.
        let patterns = names.flat_map(|name| {
            [format!("--branches=[{}]{}", &name[..1], &name[1..]), format!("--remotes=*/{name}")]
        });

        let patterns: Vec<String> = patterns.collect();
        let exclusions = patterns.iter().map(String::as_str);
        self.query_ids(
            &["rev-list", &head.0, "--not"].into_iter().chain(exclusions).collect::<Vec<_>>(),
        )
    }

    /// Returns the id and author email of each commit in `base..head` that changes files other
    /// than countersign's.
    pub fn list_project_commits(
        &self,
        base: &ObjectId,
        head: &ObjectId,
    ) -> Result<Vec<(ObjectId, String)>> {
        let range = format!("{}..{}", base.0, head.0);
        let log = self.run_for_text(&[
            "log",
            "--format=%x01%H %ae",
            "--name-only",
            "--no-renames",
            "-c",
            &range,
            "--",
        ])?;

        let parse_commit = |entry: &str| {
            let mut lines = entry.lines().filter(|line| !line.is_empty());
            let (id, author) = lines.next()?.split_once(' ')?;
            lines
                .any(|path| !paths::is_countersign_path(path))
                .then(|| (ObjectId(id.to_owned()), author.to_owned()))
        };
        Ok(log.split('\x01').filter_map(parse_commit).collect())
    }
}
