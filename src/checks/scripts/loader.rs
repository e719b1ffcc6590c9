//! Collects the scripts that checks run, directly or indirectly.

use strum::VariantArray;

use super::body::read_script_body;
use super::direct_references::{find_referenced_scripts, read_referenced_scripts};
use super::transitive_references::ScriptGraph;
use crate::checks::definition::{Check, CheckId, ScriptRef};
use crate::project::snapshot::{ScriptReferrer, WatchedScripts, WorkflowState};
use crate::project::workspace::Workspace;
use crate::util::digest::Digest;

/// Returns the scripts of all project and feature checks, each with the checks that run it.
pub fn load_watched_scripts(workspace: &Workspace, workflow: &WorkflowState) -> WatchedScripts {
    let project_checks =
        CheckId::VARIANTS.iter().filter_map(|id| workflow.settings.find_check(*id));
    let feature_checks = workflow
        .list
        .list
        .iter()
        .flat_map(|list| list.iter())
        .filter_map(|feature| workflow.settings.build_feature_check(feature));

    let mut watched = WatchedScripts::new();
    let mut graph = ScriptGraph::default();
    for check in project_checks.chain(feature_checks) {
        for (script, is_direct) in list_check_scripts(workspace, &check, &mut graph) {
            let referrers =
                watched.entry(script.path.clone()).or_default().entry(script).or_default();
            referrers.push(ScriptReferrer { name: check.name().to_owned(), is_direct });
        }
    }
    watched
}

/// Returns each script of `check`, and whether it is referenced directly.
fn list_check_scripts(
    workspace: &Workspace,
    check: &Check,
    graph: &mut ScriptGraph,
) -> Vec<(ScriptRef, bool)> {
    let mut found = Vec::new();
    for step in check.all_steps() {
        found.extend(find_referenced_scripts(step).into_iter().map(|script| (script, true)));
        found.extend(
            graph
                .find_indirect_scripts(workspace.root(), step)
                .into_iter()
                .map(|script| (script, false)),
        );
    }

    // A file that a startup passes to an interpreter is the product, which is expected to change.
    found.retain(|(script, _)| !check.is_startup() || script.is_shell());
    found
}

impl Workspace {
    /// Returns the consent digest of the commands and scripts of `check`, and the script bodies.
    pub fn compute_consent(&self, check: &Check) -> (Digest, Vec<(ScriptRef, String)>) {
        let bodies: Vec<(ScriptRef, String)> =
            check.all_steps().flat_map(|step| read_referenced_scripts(self.root(), step)).collect();

        let commands = check.all_steps().flat_map(|step| [&step.command, &step.cwd]);
        (
            Digest::from_parts(
                commands.chain(bodies.iter().flat_map(|(script, body)| [&script.path, body])),
            ),
            bodies,
        )
    }

    /// Returns a digest of every script that `check` runs, directly or indirectly.
    pub fn compute_scripts_digest(&self, check: &Check) -> Digest {
        let scripts = list_check_scripts(self, check, &mut ScriptGraph::default());
        Digest::from_parts(
            scripts.iter().filter_map(|(script, _)| read_script_body(self.root(), script)),
        )
    }
}
