//! Finds the repository's other worktrees, their claims and their ports, without running git.

use std::collections::{BTreeMap, HashMap};

use super::snapshot::WorktreeClaim;
use super::workspace::Workspace;
use crate::config::settings::ListSchemaOverrides;
use crate::git::discovery::{discover_repository, list_worktree_locations};
use crate::monitor::journal::ShortHash;
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::{FeatureRef, is_same_plan};
use crate::plan::loader::reader::CachingPlanReader;
use crate::util::time::UnixMillis;

/// The first allocatable port. All blocks lie below the ephemeral port range.
const FIRST_PORT: u16 = 20_000;
const PORT_BLOCK_COUNT: u16 = 1000;
const PORTS_PER_BLOCK: u16 = 10;

impl Workspace {
    /// Lists the repository's worktrees other than this one.
    pub fn list_other_worktrees(&self) -> Vec<Self> {
        let locations = self.location.git_dirs.iter().flat_map(list_worktree_locations);
        let others = locations.filter(|location| location.root != self.location.root);
        others.map(|location| Self::from_location(self.dirs.clone(), location)).collect()
    }

    /// Returns the main checkout if this is a linked worktree.
    pub fn find_main_checkout(&self) -> Option<Self> {
        let git = self.location.git_dirs.as_ref().filter(|git| git.git_dir != git.common_dir)?;
        let location = discover_repository(git.common_dir.parent()?);
        (location.git_dirs.as_ref()?.common_dir == git.common_dir)
            .then(|| Self::from_location(self.dirs.clone(), location))
    }

    /// Returns the first of ten ports that are persistently reserved for this worktree.
    pub fn allocate_base_port(&self) -> u16 {
        let worktree_key =
            self.location.git_dirs.as_ref().map_or(&self.location.root, |git| &git.git_dir);
        let worktree_key = worktree_key.to_string_lossy().into_owned();
        // Starting at a hash makes collisions with other repositories unlikely.
        let preferred_block =
            (ShortHash::from_bytes(&worktree_key).0 % u32::from(PORT_BLOCK_COUNT)) as u16;

        let assign_block = |blocks: &mut BTreeMap<String, u16>| {
            blocks.retain(|directory, _| std::path::Path::new(directory).exists());
            let mut candidates =
                (0..PORT_BLOCK_COUNT).map(|offset| (preferred_block + offset) % PORT_BLOCK_COUNT);
            let free_block = candidates.find(|block| blocks.values().all(|other| other != block));
            *blocks.entry(worktree_key.clone()).or_insert(free_block.unwrap_or(preferred_block))
        };
        let document = self.local_store.port_blocks();
        let read_assigned_block =
            || document.as_ref()?.read_or_default().ok()?.get(&worktree_key).copied();
        // If the git directory is read-only, use the preferred block, which rarely collides.
        let block = read_assigned_block()
            .or_else(|| document.as_ref()?.update(assign_block).ok())
            .unwrap_or(preferred_block);
        FIRST_PORT + block % PORT_BLOCK_COUNT * PORTS_PER_BLOCK
    }
}

/// Loads other worktrees' claims, and caches each worktree's list until its file changes.
#[derive(Default)]
pub struct WorktreeClaimLoader(HashMap<std::path::PathBuf, CachingPlanReader>);

impl WorktreeClaimLoader {
    /// Returns the features of `list` that are open here and claimed by another worktree.
    pub fn load_claims(
        &mut self,
        workspace: &Workspace,
        list: &FeatureList,
        schema_overrides: &ListSchemaOverrides,
    ) -> Vec<WorktreeClaim> {
        let others = workspace.list_other_worktrees();
        self.0.retain(|root, _| others.iter().any(|other| other.root() == root));
        if others.is_empty() || list.plan_id.starts_with('/') {
            return Vec::new();
        }

        let feature_index = FeatureIndex::new(list);
        let local_times = load_transition_times(workspace);
        let mut claims = Vec::new();
        for other in &others {
            let reader = self.0.entry(other.root().to_owned()).or_default();
            reader.begin_refresh();
            let Some(other_list) =
                reader.load_lookup(other, &list.plan_id, None, schema_overrides).list
            else {
                continue;
            };
            let other_list = other.apply_claims(other_list);
            let other_times = load_transition_times(other);

            for feature in other_list.iter().filter(|_| is_same_plan(&other_list, list)) {
                let feature_ref = FeatureRef::from_feature(feature);
                let Some(local_feature) =
                    feature_index.find(&feature_ref).map(|index| &list.features[index])
                else {
                    continue;
                };
                let transition_times =
                    (local_times.get(&local_feature.id), other_times.get(&feature.id));
                if is_claimed_elsewhere((local_feature.state, feature.state), transition_times) {
                    let worktree = other.root().to_string_lossy().into_owned();
                    let state = feature.state;
                    claims.push(WorktreeClaim {
                        feature: FeatureRef::from_feature(local_feature),
                        worktree,
                        state,
                    });
                }
            }
        }
        claims
    }
}

/// Returns when each feature last changed state in `workspace`. A corrupt record yields no times,
/// and is reported separately as a health issue.
fn load_transition_times(workspace: &Workspace) -> HashMap<String, UnixMillis> {
    let features = workspace.local_store.usage_log().read_or_default().unwrap_or_default().features;
    features.into_iter().filter_map(|(id, usage)| Some((id, usage.state_changed_at?))).collect()
}

/// Returns whether the other worktree claims the feature. Both pairs are (local, other). A state
/// that was only inherited from a checkout is not a claim.
fn is_claimed_elsewhere(
    states: (FeatureState, FeatureState),
    (local_time, other_time): (Option<&UnixMillis>, Option<&UnixMillis>),
) -> bool {
    match states {
        (FeatureState::Todo | FeatureState::Blocked, FeatureState::Active) => {
            other_time >= local_time
        }
        (FeatureState::Active, FeatureState::Active | FeatureState::Done) => {
            local_time.is_none() && other_time.is_some()
        }
        (FeatureState::Todo | FeatureState::Blocked, FeatureState::Done) => other_time > local_time,
        (FeatureState::Todo, FeatureState::Blocked) => other_time > local_time,
        _ => false,
    }
}
