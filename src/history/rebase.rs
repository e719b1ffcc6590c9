//! Detects whether the current branch is a rebase of an earlier commit.

use super::revision::find_added;
use crate::error::Result;
use crate::git::object_id::ObjectId;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::project::workspace::Workspace;
use crate::util::paths;

/// Returns whether every commit up to `earlier_head` has an identical patch on `branch`, and all
/// other commits come from a main branch or change only countersign's files.
pub fn is_rebase_of(
    workspace: &Workspace,
    tree: &WorkTreeSnapshot,
    branch: Option<&str>,
    earlier_head: &ObjectId,
) -> Result<bool> {
    let git = &workspace.git;
    let is_committed =
        tree.uncommitted.iter().all(|change| paths::is_countersign_path(&change.path));
    let Some((head, branch)) = tree.head.as_ref().zip(branch).filter(|_| is_committed) else {
        return Ok(false);
    };
    if !earlier_head.is_well_formed()
        || git.merge_base(earlier_head, head)?.is_none_or(|base| base == *earlier_head)
    {
        return Ok(false);
    }

    let branch_commits = git.list_branch_only_commits(branch, head)?;
    let is_new_work = |id: &ObjectId| branch_commits.contains(id);
    // Git's patch ids ignore whitespace, which is significant in Python, so also compare lines.
    let approved_commits: Vec<ObjectId> =
        git.list_project_commits(head, earlier_head)?.into_iter().map(|(id, _)| id).collect();
    let lost_lines = find_added(
        &git.list_changed_lines(&branch_commits)?,
        &git.list_changed_lines(&approved_commits)?,
    );

    Ok(lost_lines.is_empty()
        && git.list_unmatched_patches(head, earlier_head)?.is_empty()
        && !git.list_unmatched_patches(earlier_head, head)?.iter().any(is_new_work))
}
