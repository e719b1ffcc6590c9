//! A temporary checkout of any of the project's trees, in which checks run under isolation.
//!
//! The work tree, the index and the refs are only read.

mod cargo_target;
mod checkout_directory;
pub mod dependencies;
mod disk_space;
pub mod environment;
mod tree_source;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use self::cargo_target::prepare_target_directory;
use self::checkout_directory::CheckoutDirectory;
use self::dependencies::{find_dependencies, link_dependencies};
use self::disk_space::monitor_disk_space;
use self::environment::{
    EnvironmentVariables, PathRewriter, get_build_variables, get_cache_variables,
    get_target_directory,
};
use self::tree_source::TreeSource;
use super::attribution::feature_commits::TreeRef;
use super::environment_failure::{EnvironmentFailure, find_environment_failures};
use crate::checks::definition::{Check, CheckId, CheckOutcome};
use crate::checks::execution::{ExecutionEnvironment, ExecutionResult, ProgressCallback};
use crate::checks::test_filter::build_test_filter;
use crate::checks::verdict::RunVerdict;
use crate::config::settings::IsolationMode;
use crate::error::{Error, Result};
use crate::fs::temp_dir::{LockedTempDir, force_remove_directory};
use crate::fs::{build_io_error, resolve_path};
use crate::git::manifest::TreeManifest;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::isolation::Isolation;
use crate::isolation::error::IsolationError;
use crate::isolation::policy::{IsolationPolicy, SharedPath};
use crate::isolation::session::IsolationBackend;
use crate::process::job::CancellationToken;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::test_runners::test_result::TestResult;
use crate::util::text;

/// A checkout that is switched to another tree for each run.
pub struct ScratchCheckout<'a> {
    state: &'a ProjectState,
    tree: &'a WorkTreeSnapshot,
    cancel: CancellationToken,
    source: TreeSource<'a>,
    directory: CheckoutDirectory,
    isolation: Isolation,
    /// Its `shared_paths` are all of the work tree's dependencies.
    policy: IsolationPolicy,
    /// Whether the tests need the output of the build command, which git ignores.
    needs_build: bool,
    /// The failures that the control run showed. They do not explain another run's result.
    control_failures: BTreeSet<EnvironmentFailure>,
    /// The environment failures detected in the latest run.
    latest_failures: BTreeSet<EnvironmentFailure>,
    /// Why a run since the last [`Self::take_inconclusive_reason`] says nothing about its tree.
    inconclusive_reason: Option<String>,
    _temp_dir: LockedTempDir,
}

impl<'a> ScratchCheckout<'a> {
    /// Creates an empty checkout. Returns an error if isolation is required and not available.
    pub fn new(
        workspace: &'a Workspace,
        state: &'a ProjectState,
        tree: &'a WorkTreeSnapshot,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let source = TreeSource::new(workspace, &tree.manifest)?;
        // In the project, the checkout would be visible inside itself.
        let scratch = match resolve_path(&std::env::temp_dir()).starts_with(&source.project_root) {
            true => LockedTempDir::new_in(Path::new("/tmp")),
            false => LockedTempDir::new(),
        };
        let scratch = scratch.map_err(describe_write_error)?;
        let writable_directory = scratch.path().join("run");
        // Some projects depend on the name of their directory.
        let directory_name = source.project_root.file_name().unwrap_or("root".as_ref());
        let checkout_root = writable_directory.join("copy").join(directory_name);
        fs::create_dir_all(&checkout_root).map_err(describe_write_error)?;

        let settings = state.settings.accepted_proof_settings();
        let mut policy = IsolationPolicy {
            writable_directory,
            checkout_root: checkout_root.clone(),
            project_root: source.project_root.clone(),
            shared_paths: Vec::new(),
            allows_network: settings.allows_network,
        };
        let isolation = match settings.isolation {
            IsolationMode::Off => Isolation::disabled(),
            IsolationMode::On => Isolation::select(&policy, scratch.path())
                .map_err(|error| describe_isolation_error(&error))?,
        };
        policy.shared_paths = find_dependencies(&source.project_root, &source.work_tree_files);

        let directory =
            CheckoutDirectory::new(checkout_root, !isolation.backend().mounts_checkout());
        Ok(Self {
            state,
            tree,
            cancel,
            source,
            directory,
            isolation,
            policy,
            needs_build: false,
            control_failures: BTreeSet::new(),
            latest_failures: BTreeSet::new(),
            inconclusive_reason: None,
            _temp_dir: scratch,
        })
    }

    /// Returns a clause naming the isolation config keys, for a failed control run's message.
    pub fn get_isolation_hint(&self) -> &'static str {
        match self.isolation.backend() {
            IsolationBackend::Disabled => "",
            _ if self.policy.allows_network => {
                "; if isolation is the cause, set `proof.isolation = \"off\"` in the config"
            }
            _ => {
                "; if isolation is the cause, set `proof.network = true` in the config, or else \
                 `proof.isolation = \"off\"`"
            }
        }
    }

    /// Returns why a run since the last call says nothing about its tree, if one does not.
    pub fn take_inconclusive_reason(&mut self) -> Option<String> {
        self.inconclusive_reason.take()
    }

    /// Runs `check` on the work tree's content.
    pub fn run_control(
        &mut self,
        check: &Check,
        on_progress: ProgressCallback,
    ) -> Result<ExecutionResult> {
        let execution = self.run_with_build_fallback(&self.tree.manifest, check, on_progress)?;
        self.control_failures = self.latest_failures.clone();
        self.inconclusive_reason = None;
        Ok(execution)
    }

    /// Runs `check` on `manifest`. If it fails, tries whether it only needs the build command.
    pub fn run_with_build_fallback(
        &mut self,
        manifest: &TreeManifest,
        check: &Check,
        on_progress: ProgressCallback,
    ) -> Result<ExecutionResult> {
        let without_build = self.run_check(manifest, check, on_progress)?;
        let can_add_build =
            !self.needs_build && self.state.settings.find_check(CheckId::Build).is_some();
        if without_build.verdict.outcome == CheckOutcome::Pass || !can_add_build {
            return Ok(without_build);
        }

        self.needs_build = true;
        let reason_without_build = self.inconclusive_reason.take();
        let with_build = self.run_check(manifest, check, on_progress)?;
        self.needs_build = with_build.verdict.outcome == CheckOutcome::Pass
            || count_passed_tests(&with_build) > count_passed_tests(&without_build);
        if self.needs_build {
            return Ok(with_build);
        }
        self.inconclusive_reason = reason_without_build;
        Ok(without_build)
    }

    /// Runs `check` on `manifest` in a new isolation session, without any file of an earlier run.
    ///
    /// Check [`Self::take_inconclusive_reason`] before using a failure as evidence.
    pub fn run_check(
        &mut self,
        manifest: &TreeManifest,
        check: &Check,
        on_progress: ProgressCallback,
    ) -> Result<ExecutionResult> {
        let policy = match self.prepare_tree(manifest) {
            Ok(policy) => policy,
            Err(error) => return Ok(self.record_failed_run(error.to_string())),
        };
        let variables = self.get_variables(&policy.shared_paths);
        let session = match self.isolation.start_session(policy) {
            Ok(session) => session,
            Err(error) => return Ok(self.record_failed_run(format!("isolation failed: {error}"))),
        };

        let environment = ExecutionEnvironment {
            root: &self.directory.root,
            manifest,
            isolation: Some(&session),
            variables: &variables,
            port: self.source.workspace.allocate_base_port(),
            timeout_seconds: self.state.settings.config.timeout_seconds,
            cancel: &self.cancel,
        };
        let (execution, was_disk_full) = monitor_disk_space(environment.root, || {
            self.run_in_environment(&environment, check, on_progress)
        });
        let execution = execution?;

        self.latest_failures = find_failures(&execution);
        if session.has_failed_connection() {
            self.latest_failures.insert(EnvironmentFailure::NetworkDenied);
        }
        if execution.verdict.outcome != CheckOutcome::Pass {
            let mut failures = &self.latest_failures - &self.control_failures;
            if was_disk_full {
                failures.insert(EnvironmentFailure::DiskFull);
            }
            if let Some(failure) = failures.first() {
                self.inconclusive_reason = Some(failure.to_string());
            }
        }
        Ok(execution)
    }

    /// Returns the result of a run that could not start, for the reason `detail`.
    fn record_failed_run(&mut self, detail: String) -> ExecutionResult {
        self.inconclusive_reason = Some(detail.clone());
        ExecutionResult {
            command: String::new(),
            verdict: RunVerdict::new(CheckOutcome::Error, detail),
            output: String::new(),
            test_results: None,
            warnings: Vec::new(),
            masks_exit_code: false,
        }
    }

    /// Writes `manifest` and its dependencies to the checkout, and returns the policy for it.
    fn prepare_tree(&mut self, manifest: &TreeManifest) -> Result<IsolationPolicy> {
        let expanded_manifest = self.source.expand_submodules(manifest)?;
        self.directory.switch_to(&expanded_manifest, &self.source)?;

        // An older tree may track a path that is now installed, or have a symlink above it.
        let mut policy = self.policy.clone();
        policy.shared_paths.retain(|shared| {
            let mut parents = Path::new(&shared.path).ancestors().filter_map(Path::to_str);
            !expanded_manifest.contains_path_or_descendant(&shared.path)
                && parents.all(|parent| expanded_manifest.get(parent).is_none())
        });

        let target_directory = get_target_directory(&policy.writable_directory);
        prepare_target_directory(&target_directory, &policy.checkout_root)
            .map_err(describe_write_error)?;

        if !self.isolation.backend().mounts_checkout() {
            let is_isolated = self.isolation.backend() != IsolationBackend::Disabled;
            let IsolationPolicy { shared_paths, project_root, checkout_root, .. } = &policy;
            link_dependencies(shared_paths, project_root, checkout_root, is_isolated)
                .and_then(|()| recreate_directory(&self.get_temporary_directory()))
                .map_err(describe_write_error)?;
        }
        Ok(policy)
    }

    fn run_in_environment(
        &self,
        environment: &ExecutionEnvironment,
        check: &Check,
        on_progress: ProgressCallback,
    ) -> Result<ExecutionResult> {
        let build = self.state.settings.find_check(CheckId::Build).filter(|_| self.needs_build);
        if let Some(build) = build {
            let mut built = environment.run(&self.rewrite_check(&build), None, on_progress)?;
            if built.verdict.outcome != CheckOutcome::Pass {
                built.verdict.detail = format!("the build gives {}", built.verdict.detail);
                built.verdict.outcome = CheckOutcome::Error;
                return Ok(ExecutionResult { test_results: None, ..built });
            }
        }

        let known_tests: &[TestResult] =
            self.state.latest_suite_run().map_or(&[], |(_, run)| &run.tests);
        let test_filter = check.selection.as_ref().and_then(|selection| {
            build_test_filter(selection, environment.root, environment.manifest, known_tests)
        });
        environment.run(&self.rewrite_check(check), test_filter.as_ref(), on_progress)
    }

    /// Returns the rewriter for a checkout that is not mounted at the project's path.
    fn get_path_rewriter(&self) -> Option<PathRewriter<'_>> {
        let IsolationPolicy { project_root, checkout_root, .. } = &self.policy;
        let is_mounted = self.isolation.backend().mounts_checkout();
        (!is_mounted).then_some(PathRewriter { project_root, checkout_root })
    }

    fn rewrite_check(&self, check: &Check) -> Check {
        let Some(rewriter) = self.get_path_rewriter() else { return check.clone() };
        let steps = check.steps.iter().map(|step| rewriter.rewrite_step(step)).collect();
        Check { steps, ..check.clone() }
    }

    fn get_variables(&self, shared_paths: &[SharedPath]) -> EnvironmentVariables {
        let scratch_directory = &self.policy.writable_directory;
        let mut variables = Vec::new();
        if let Some(rewriter) = self.get_path_rewriter() {
            variables.extend(rewriter.rewrite_variables(shared_paths));
            variables.push(("TMPDIR".into(), self.get_temporary_directory().into()));
            if self.isolation.backend() != IsolationBackend::Disabled {
                variables.extend(get_cache_variables(scratch_directory));
            }
        }
        variables.extend(get_build_variables(scratch_directory));
        variables
    }

    fn get_temporary_directory(&self) -> PathBuf {
        self.policy.writable_directory.join("tmp")
    }
}

/// Returns the files of the recorded tree `tree_ref`.
pub fn load_manifest(workspace: &Workspace, tree_ref: &TreeRef) -> Result<TreeManifest> {
    let committed = match &tree_ref.commit {
        Some(commit) if commit.is_well_formed() => workspace.git.read_manifest(commit)?,
        Some(other) => {
            let message = format!("{} is no commit", text::truncate_chars(&other.0, 50));
            return Err(Error::input(message, "Remove .countersign-local/work.json."));
        }
        None => TreeManifest::default(),
    };
    Ok(committed.with_changes(&Vec::from_iter(tree_ref.uncommitted.clone())))
}

fn count_passed_tests(run: &ExecutionResult) -> usize {
    run.test_results.as_ref().map_or(0, |results| results.counts.passed)
}

fn find_failures(run: &ExecutionResult) -> BTreeSet<EnvironmentFailure> {
    let tests = run.test_results.as_ref().map_or(&[][..], |results| &results.tests);
    find_environment_failures(&run.verdict.detail, &run.output, tests)
}

fn recreate_directory(directory: &Path) -> io::Result<()> {
    if directory.exists() {
        force_remove_directory(directory)?;
    }
    fs::create_dir(directory)
}

fn describe_write_error(error: io::Error) -> Error {
    build_io_error("make a copy in", &std::env::temp_dir(), &error)
}

fn describe_isolation_error(error: &IsolationError) -> Error {
    Error::input(
        format!("{error}, so no older code was run"),
        "Allow unprivileged user namespaces, or use Linux 6.2 or later with Landlock enabled. To \
         run without isolation, set `proof.isolation = \"off\"` in .countersign/config.toml, and \
         accept it with `countersign init`.",
    )
}
