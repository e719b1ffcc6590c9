//! Loads the plan's history for attribution, with the state changes and new tests of each commit.

use std::collections::HashMap;
use std::sync::Arc;

use similar::{ChangeTag, TextDiff};

use super::attribute_commits;
use super::feature_commits::{AddedTest, AttributedCommit, Attribution};
use crate::config::settings::ListSchemaOverrides;
use crate::error::Result;
use crate::fs::SizeLimit;
use crate::git::object_id::{FileChange, ObjectId};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::commit_log::{CachedCommit, prepend_new_commits};
use crate::history::revision::{ListChange, ListVersion, find_added};
use crate::history::revision_loader::ContentReader;
use crate::plan::discovery::find_discoverable_plan;
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureDiff;
use crate::plan::identity::{FeatureRef, PlanRef, is_same_plan};
use crate::plan::loader::versions::{PlanVersionLoader, affects_plan};
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::syntax::line_scanner::{may_contain_tests, scan_test_declarations};
use crate::test_runners::test_result::TestDeclaration;
use crate::util::paths;
use crate::util::read_error::{ReadError, ReadErrorKind, ReadTarget};

const MAX_ATTRIBUTED_COMMITS: usize = 2000;

/// Loads the [`Attribution`] and caches the analyzed commits between loads.
pub struct AttributionLoader {
    workspace: Workspace,
    list_versions: PlanVersionLoader,
    /// The commits up to the last observed `HEAD`, newest first.
    commit_log: Arc<[CachedCommit]>,
    cache: HashMap<ObjectId, Arc<AttributedCommit>>,
    cache_key: Option<AttributionCacheKey>,
}

/// The inputs that the cached commits depend on.
#[derive(PartialEq)]
struct AttributionCacheKey {
    plan_id: Option<String>,
    schema_overrides: ListSchemaOverrides,
    shallow_boundaries: Vec<String>,
}

impl AttributionLoader {
    /// Creates a loader with an empty cache.
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            workspace: workspace.clone(),
            list_versions: PlanVersionLoader::default(),
            commit_log: Arc::default(),
            cache: HashMap::new(),
            cache_key: None,
        }
    }

    /// Attributes the plan's commits and the uncommitted changes in `tree` to features.
    pub fn load(&mut self, state: &ProjectState, tree: &WorkTreeSnapshot) -> Result<Attribution> {
        if state.list.list.is_none() {
            return Ok(Attribution::default());
        }
        let cache_key = Some(AttributionCacheKey {
            plan_id: state.list.plan_id().map(str::to_owned),
            schema_overrides: state.settings.config.schema_overrides.clone(),
            shallow_boundaries: self.workspace.git.list_shallow_boundaries()?,
        });
        if self.cache_key != cache_key {
            self.cache_key = cache_key;
            (self.commit_log, self.cache, self.list_versions) = Default::default();
        }

        let mut commits = Vec::new();
        let read_error = self.load_plan_history(state, tree, &mut commits).err();
        self.list_versions.clear_cache();
        self.cache = commits
            .iter()
            .filter_map(|commit| Some((commit.commit_id()?.clone(), commit.clone())))
            .collect();

        commits.reverse();
        Ok(Attribution { features: attribute_commits(state, &commits), read_error })
    }

    /// Appends to `commits`, from the work tree back to the start of the plan.
    fn load_plan_history(
        &mut self,
        state: &ProjectState,
        tree: &WorkTreeSnapshot,
        commits: &mut Vec<Arc<AttributedCommit>>,
    ) -> Result<(), ReadError> {
        let workspace = self.workspace.clone();
        let contents = ContentReader::new(&workspace, tree);
        let mut path = state.list.path.clone();

        let uncommitted = AttributedCommit {
            parent: tree.head.clone(),
            changes: tree.uncommitted[..].into(),
            ..AttributedCommit::default()
        };
        commits.push(self.annotate_commit(&contents, state, uncommitted, path.as_deref())?);
        PlanVersionLoader::rewind_plan_path(&tree.uncommitted, &mut path);

        let log = self.load_commit_log(tree)?;
        let recorded_depth = compute_recorded_depth(state, &log);
        let mut has_reached_plan_start = commits[0].is_plan_start;
        for (depth, CachedCommit { commit, parent, changes }) in log.iter().enumerate() {
            if has_reached_plan_start && depth >= recorded_depth {
                return Ok(());
            }
            let attributed = match self.cache.get(&commit.id) {
                Some(cached) => cached.clone(),
                None => {
                    let commit = Some(commit.clone());
                    let parent = parent.clone();
                    let unannotated = AttributedCommit {
                        commit,
                        parent,
                        changes: changes.clone(),
                        ..AttributedCommit::default()
                    };
                    self.annotate_commit(&contents, state, unannotated, path.as_deref())?
                }
            };
            PlanVersionLoader::rewind_plan_path(changes, &mut path);
            has_reached_plan_start |= attributed.is_plan_start;
            commits.push(attributed);
        }

        if !has_reached_plan_start && log.len() >= MAX_ATTRIBUTED_COMMITS {
            return Err(ReadError {
                target: ReadTarget::History,
                kind: ReadErrorKind::HistoryTruncated(MAX_ATTRIBUTED_COMMITS),
            });
        }
        Ok(())
    }

    fn load_commit_log(&mut self, tree: &WorkTreeSnapshot) -> Result<Arc<[CachedCommit]>> {
        let Some(head) = &tree.head else { return Ok(Arc::default()) };
        if self.commit_log.first().is_some_and(|newest| newest.commit.id == *head) {
            return Ok(self.commit_log.clone());
        }

        let read_commits = |since: Option<&_>| {
            self.workspace.git.list_commits_with_parents(since, head, MAX_ATTRIBUTED_COMMITS)
        };
        // On an error here (a missing commit or a git failure), the full read below decides.
        let new_commits =
            self.commit_log.first().and_then(|tip| read_commits(Some(&tip.commit.id)).ok());
        self.commit_log = match new_commits
            .and_then(|new_commits| prepend_new_commits(new_commits, &self.commit_log))
        {
            Some(extended_log) => extended_log.into_iter().take(MAX_ATTRIBUTED_COMMITS).collect(),
            None => read_commits(None)?.into_iter().map(CachedCommit::from).collect(),
        };
        Ok(self.commit_log.clone())
    }

    /// Adds the feature state transitions and the new tests to `attributed`.
    fn annotate_commit(
        &mut self,
        contents: &ContentReader,
        state: &ProjectState,
        mut attributed: AttributedCommit,
        path: Option<&str>,
    ) -> Result<Arc<AttributedCommit>, ReadError> {
        attributed.added_tests = find_added_tests(contents, &attributed.changes);

        let is_plan_change = |change: &&FileChange| {
            Some(&*change.path) == path
                || find_discoverable_plan(&change.path)
                    .is_some_and(|plan_path| Some(&*plan_path) == path)
                || Some(paths::parent(&change.path)) == path
        };
        let plan_changes: Vec<FileChange> =
            attributed.changes.iter().filter(is_plan_change).cloned().collect();
        attributed.is_for_other_plan = plan_changes.is_empty()
            && attributed.changes.iter().any(|change| affects_plan(&change.path, None));

        if !plan_changes.is_empty() {
            // A JSON list may have been renamed, which only the complete change set shows.
            let changes =
                if state.list.format.is_json() { &attributed.changes } else { &plan_changes[..] };
            let list_changes = self.list_versions.load_plan_changes(
                contents,
                state,
                (attributed.commit_id(), changes),
                path,
            )?;
            self.list_versions.clear_cache_if_full();
            if let Some(list_change) =
                list_changes.iter().find(|list_change| list_change.is_current)
            {
                record_feature_transitions(&mut attributed, list_change);
            }
        }
        Ok(Arc::new(attributed))
    }
}

/// Returns the log depth that covers every tree recorded by `start`. A list can be committed later
/// than the work on it.
fn compute_recorded_depth(state: &ProjectState, log: &[CachedCommit]) -> usize {
    let is_current_plan =
        |plan: &PlanRef| state.list.list.as_ref().is_some_and(|list| plan.matches(list));
    let records = state.evidence.work_records.iter().filter(|record| is_current_plan(&record.plan));
    let start_commits: std::collections::HashSet<_> = records
        .flat_map(|record| &record.intervals)
        .map(|interval| &interval.from.commit)
        .collect();
    log.iter()
        .rposition(|logged| start_commits.contains(&logged.parent))
        .map_or(0, |depth| depth + 1)
}

/// Records the transitions in `list_change`, or none if either version cannot be parsed.
fn record_feature_transitions(attributed: &mut AttributedCommit, list_change: &ListChange) {
    let empty_list = FeatureList::default();
    let (before, after) = match (&list_change.before, list_change.after.as_parsed()) {
        (ListVersion::Absent, Some(after)) => (&empty_list, after),
        (ListVersion::Parsed(before), Some(after)) => (&**before, after),
        _ => return,
    };

    let diff = FeatureDiff::new(before, after);
    let was_stopped = |(old, new): &&(&Feature, &Feature)| {
        old.state == FeatureState::Active && new.state != FeatureState::Active
    };
    attributed.finished_features =
        diff.new_in_state(FeatureState::Done).map(FeatureRef::from_feature).collect();
    attributed.started_features =
        diff.new_in_state(FeatureState::Active).map(FeatureRef::from_feature).collect();
    attributed.stopped_features = diff
        .matched
        .iter()
        .filter(was_stopped)
        .map(|(_, new)| FeatureRef::from_feature(new))
        .collect();
    attributed.is_plan_start = before.features.is_empty() || !is_same_plan(before, after);
}

/// A commit with more test files than this is assumed to import another project.
const MAX_TEST_FILES: usize = 300;

/// Returns the tests that `changes` add, excluding tests that only moved between files.
pub(super) fn find_added_tests(contents: &ContentReader, changes: &[FileChange]) -> Vec<AddedTest> {
    let may_hold_tests = |change: &&FileChange| {
        let path = change.path.as_str();
        let is_test_code = paths::is_test_file(path) && paths::is_source_code(path);
        (is_test_code || may_contain_tests(path)) && !paths::is_vendored_or_generated(path)
    };

    let mut added = Vec::new();
    let mut removed_counts = HashMap::<String, usize>::new();
    for change in changes.iter().filter(may_hold_tests).take(MAX_TEST_FILES) {
        // Unreadable files are skipped.
        let Ok((old, new)) = contents.read_versions(change, SizeLimit::SOURCE) else { continue };
        let [before, after] = [&old, &new].map(|text| scan_test_declarations(&change.path, text));

        for title in find_added(&list_titles(&after), &list_titles(&before)) {
            *removed_counts.entry(title.to_owned()).or_default() += 1;
        }
        if after.is_empty() && change.old.is_none() && paths::is_test_file(&change.path) {
            added.push(AddedTest { file: change.path.clone(), title: None, duplicate_index: 0 });
        }
        added.extend(find_added_in_file(&change.path, (&old, &before), (&new, &after)));
    }

    // Each title removed from one file cancels one that was added to another.
    let mut new_tests = Vec::new();
    for test in added {
        match test.title.as_ref().and_then(|title| removed_counts.get_mut(title)) {
            Some(unmatched) if *unmatched > 0 => *unmatched -= 1,
            _ => new_tests.push(test),
        }
    }
    new_tests
}

type TestFileVersion<'a> = (&'a str, &'a [TestDeclaration]);

fn find_added_in_file(
    path: &str,
    (old, before): TestFileVersion,
    (new, after): TestFileVersion,
) -> Vec<AddedTest> {
    let old_titles = list_titles(before);
    let new_titles = find_added(&list_titles(before), &list_titles(after));

    // For duplicate titles, only the line diff shows which declaration is new.
    let has_duplicate_title = new_titles.iter().any(|title| old_titles.contains(title));
    let inserted = if has_duplicate_title { find_inserted_lines(old, new) } else { Vec::new() };

    let mut title_counts: HashMap<&str, usize> = HashMap::new();
    let mut added_tests = Vec::new();
    for TestDeclaration { title, line } in after {
        let duplicate_index =
            *title_counts.entry(title).and_modify(|count| *count += 1).or_default();
        let is_new = new_titles.contains(&title.as_str())
            && (!old_titles.contains(&title.as_str()) || inserted.binary_search(line).is_ok());
        if is_new {
            added_tests.push(AddedTest {
                file: path.into(),
                title: Some(title.clone()),
                duplicate_index,
            });
        }
    }
    added_tests
}

fn list_titles(declarations: &[TestDeclaration]) -> Vec<&str> {
    declarations.iter().map(|declaration| declaration.title.as_str()).collect()
}

fn find_inserted_lines(old: &str, new: &str) -> Vec<usize> {
    let timeout = std::time::Duration::from_millis(200);
    let diff = TextDiff::configure().timeout(timeout).diff_lines(old, new);
    let inserted = diff.iter_all_changes().filter(|change| change.tag() == ChangeTag::Insert);
    inserted.filter_map(|change| Some(change.new_index()? + 1)).collect()
}
