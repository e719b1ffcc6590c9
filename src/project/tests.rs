//! Tests that caching loaders return the same results as new loaders after a project changes.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::loader::load_work_tree;
use super::report_builder::build_report;
use super::snapshot::ProjectSnapshot;
use super::state_loader::ProjectStateLoader;
use super::workspace::{CliOverrides, Workspace};
use crate::checks::definition::CheckId;
use crate::checks::runner::CheckRunner;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::commit_log::CommitLog;
use crate::history::loader::HistoryLoader;
use crate::plan::identity::FeatureSet;
use crate::proof::attribution::loader::AttributionLoader;
use crate::util::paths::UserDirs;
use crate::util::time::{Clock, UnixMillis};

const SETUP_SCRIPT: &str = r#"
    git init -q -b work; cp -r "$FIXTURE/shared" .countersign; cp "$FIXTURE"/project/* .
    mkdir -p ~/.config .countersign-local tests; cp -r "$FIXTURE/config" ~/.config/countersign
    echo '*' > .countersign-local/.gitignore; cp "$FIXTURE/local/journal.jsonl" .countersign-local
    printf '[checks]\ntests = "sh check.sh"\n' > .countersign/config.toml; echo true > check.sh
    printf 'def test_a(): assert a()\ndef test_b(): assert b()\n' > tests/test_a.py
    git commit -qm Root --allow-empty; git add -A; git commit -qm Begin; git commit -qm Next --allow-empty"#;

/// Each script changes the input of some cache. `$N` is different on every run.
const MUTATION_SCRIPTS: &[&str] = &[
    "echo \"x = $N # TODO: $N\" >> code.py",
    "echo 'breakpoint()' > code.py",
    "git add -A; git commit -qm \"Work $N\" --allow-empty",
    "echo \"y = $N\" >> more.py; git add -A; git commit -qm \"More $N\"",
    "git commit -q --amend --allow-empty -m \"Again $N\"",
    "git reset -q --hard; git clean -qfd",
    "git checkout -qb \"side$N\"",
    "sed -i '0,/: true/s//: false/' *.json; git commit -qam Undo --allow-empty",
    "sed -i 's/: false/: true/' *.json",
    "sed -i \"0,/\\\"title\\\": *\\\"/s//&$N/\" *.json",
    "git mv feature_list.json features.json || git mv features.json feature_list.json",
    "printf '## Session %s\\nWrote code.py\\n' $N >> progress.md",
    "sed -i 's/Session/Sessiom/' progress.md",
    "sed -i '$d' tests/test_a.py",
    "echo \"echo $N\" >> check.sh",
    "printf '[checks]\\ntests = \"sh check.sh\"\\n[list]\\nkeys = { title = \"verify\" }\\n' > \
     .countersign/config.toml",
    "sed -i '$d' .countersign/approvals.jsonl",
    "sed -i 's/\"revise\"/\"reject\"/' .countersign/approvals.jsonl",
    "cd ~/.config/countersign; mv identity.json away || mv away identity.json",
    "cat \"$FIXTURE/local/journal.jsonl\" >> .countersign-local/journal.jsonl",
    "cd .countersign-local; touch journal.jsonl; sed -i 's/\"session\":\"./\"session\":\"z/' \
     journal.jsonl",
    "cd .countersign-local; touch journal.jsonl; mv journal.jsonl journal.old.jsonl",
    "git gc -q --prune=now",
];

struct LoaderSet(ProjectStateLoader, HistoryLoader, AttributionLoader);

impl LoaderSet {
    fn new(workspace: &Workspace) -> Self {
        Self(
            ProjectStateLoader::new(workspace),
            HistoryLoader::new(workspace),
            AttributionLoader::new(workspace),
        )
    }

    /// Returns a debug dump of the report and of the data behind the TUI's other tabs.
    fn dump_state(&mut self, workspace: &Workspace) -> String {
        let state = self.0.load();
        let tree = WorkTreeSnapshot {
            read_at: UnixMillis(0),
            ..load_work_tree(workspace, &state).unwrap()
        };
        let history = self.1.load(&state, &tree).unwrap();
        let attribution = self.2.load(&state, &tree).unwrap();
        if let Some(base) = &history.baselines.review.commit {
            assert_eq!(
                history.review.changes,
                workspace.git.read_manifest(base).unwrap().diff_to(&tree.manifest)
            );
        }

        let parts = format!(
            "{:#?}",
            (
                &history,
                &attribution,
                &state.current_worktree.journal,
                &state.logs,
                &state.list.list,
                &state.inherited_features
            )
        );

        let clock = Clock { now: UnixMillis(0), zone: jiff::tz::TimeZone::UTC };
        let snapshot = ProjectSnapshot {
            clock,
            state: Arc::new(state),
            tree: Ok(tree).into(),
            history: Ok(history).into(),
            attribution: Ok(attribution).into(),
            running_check: None,
            baselines: None,
        };
        format!("{parts}{:#?}", build_report(&snapshot))
    }
}

struct ScratchWorkspace {
    directory: tempfile::TempDir,
    workspace: Workspace,
}

impl ScratchWorkspace {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().join("project");
        std::fs::create_dir(&root).unwrap();
        run_shell_script(directory.path(), SETUP_SCRIPT, 0);

        let workspace = Workspace::open(
            UserDirs::from_home(directory.path(), "/none".into()),
            &root,
            CliOverrides::default(),
        )
        .unwrap();
        workspace.reviewer_store.inherited_features().write(&FeatureSet::default()).unwrap();
        Self { directory, workspace }
    }
}

fn run_shell_script(home: &Path, script: &str, number: usize) {
    let output = Command::new("bash")
        .args(["-ec", script])
        .current_dir(home.join("project"))
        .env_clear()
        .envs([("GIT_AUTHOR_NAME", "A"), ("GIT_COMMITTER_NAME", "A"), ("EMAIL", "a@example.org")])
        .envs([("PATH", std::env::var("PATH").unwrap()), ("N", number.to_string())])
        .env("FIXTURE", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1"))
        .env("HOME", home)
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 4,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn caches_are_invalidated_when_their_inputs_change(changes in Just([MUTATION_SCRIPTS, &MUTATION_SCRIPTS[..4]].concat()).prop_shuffle()) {
let ScratchWorkspace { directory, workspace } = ScratchWorkspace::new();
        let mut cached_loaders = LoaderSet::new(&workspace);
        let mut dumps = Vec::new();
        for (number, change) in changes.iter().enumerate() {
            if number % 7 == 0 {
                let mut runner = CheckRunner { workspace: &workspace, initiator: "a test", cancel: Default::default(), on_progress: &mut |_| {} };
                let state = ProjectStateLoader::new(&workspace).load();
                state.settings.find_check(CheckId::Tests).iter().for_each(|check| _ = runner.run(&state, check).unwrap());
            }
            run_shell_script(directory.path(), change, number);
            let dump = cached_loaders.dump_state(&workspace);
            prop_assert!(dump == LoaderSet::new(&workspace).dump_state(&workspace), "after {:?}", &changes[..=number]);
            dumps.push(dump);
        }
        dumps.dedup();
        prop_assert!(dumps.len() > changes.len() / 2 && ["Stale", "ledger-damaged", "check-changed", "Debugger"].iter().all(|word| dumps.concat().contains(word)));
    }
}

#[test]
fn commit_log_extends_incrementally_only_for_new_linear_commits() {
    const COMMIT: &str = "echo $N > f$N.py; git add -A; git commit -qm \"Work $N\"";
    const MERGE: &str = "git checkout -qb side HEAD~2; git commit -qm Side --allow-empty
        git checkout -q work; git merge -q --no-edit side";
    let cases = [
        (COMMIT, true),
        ("git commit -qm One --allow-empty; git commit -qm Two --allow-empty", true),
        ("git commit -q --amend --allow-empty -m Again", false),
        ("git reset -q --hard HEAD~", false),
        (MERGE, false),
        (COMMIT, true),
        ("git commit -q --amend -m Gone; git reflog expire --expire=now --all; git prune", false),
    ];

    let ScratchWorkspace { directory, workspace } = ScratchWorkspace::new();
    let git = &workspace.git;
    let resolve_head = || git.resolve_commit("HEAD").unwrap().unwrap();
    let base = git.resolve_commit("HEAD~2").unwrap();
    for (number, (change, is_incremental)) in cases.into_iter().enumerate() {
        let previous_log = CommitLog::load(git, base.as_ref(), &resolve_head()).unwrap();
        run_shell_script(directory.path(), change, number);

        let reloaded = CommitLog::load(git, base.as_ref(), &resolve_head()).unwrap();
        let extended = previous_log.extend_to(git, &resolve_head());
        assert_eq!(
            extended.map(|log| log.entries),
            is_incremental.then_some(reloaded.entries),
            "{change}"
        );
    }
}

#[test]
fn commits_after_a_log_entry_are_tracked_incrementally() {
    let ScratchWorkspace { directory, workspace } = ScratchWorkspace::new();
    let set_session_start = r#"cd .countersign-local; cp "$FIXTURE/local/session.json" .
        sed -Ei "s/\"[0-9a-f]{40}\"/\"$(git rev-parse HEAD)\"/" session.json"#;
    run_shell_script(directory.path(), set_session_start, 0);

    let commit = "git add -A; git commit -qm Work";
    let log =
        format!("printf '## Session 9\\nWrote the parser for prices.\\n' >> progress.md; {commit}");
    let mut loaders = LoaderSet::new(&workspace);

    for (script, expected_paths) in [
        (log, &[][..]),
        (format!("echo 1 > b.py; {commit}"), &["b.py"]),
        (format!("echo 1 > a.py; {commit}; echo 2 > b.py; {commit}"), &["a.py", "b.py"]),
        (format!("git reset -q --hard HEAD~2; echo 1 > c.py; {commit}"), &["b.py", "c.py"]),
    ] {
        run_shell_script(directory.path(), &script, 0);
        assert_eq!(
            loaders.dump_state(&workspace),
            LoaderSet::new(&workspace).dump_state(&workspace)
        );

        let state = loaders.0.load();
        let tree = load_work_tree(&workspace, &state).unwrap();
        let (_, changes) = loaders.1.load_session(&state, &tree).unwrap();
        assert!(changes.batches[0].has_entry, "{script}");
        assert_eq!(changes.batches[1].paths, expected_paths, "{script}");
    }
}

#[test]
fn commit_log_with_incomplete_rename_detection_is_not_extended() {
    let ScratchWorkspace { directory, workspace } = ScratchWorkspace::new();
    let git = &workspace.git;
    let base = git.resolve_commit("HEAD").unwrap();
    let hide_object_script = "seq 99 > a.lock; git add -A; git commit -qm Add
        git mv a.lock b.lock; echo 1 >> b.lock; git mv check.sh c.sh; git commit -qam Move
        id=$(git rev-parse HEAD~:a.lock); echo .git/objects/${id:0:2}/${id:2} > ~/object
        mv $(cat ~/object) ~/held";
    run_shell_script(directory.path(), hide_object_script, 0);

    let resolve_head = || git.resolve_commit("HEAD").unwrap().unwrap();
    let incomplete_log = CommitLog::load(git, base.as_ref(), &resolve_head()).unwrap();
    let renamed =
        incomplete_log.entries[0].changes.iter().filter_map(|change| change.old_path.as_deref());
    assert_eq!(Vec::from_iter(renamed), ["check.sh"]);

    run_shell_script(
        directory.path(),
        "mv ~/held $(cat ~/object); git commit -qm Later --allow-empty",
        0,
    );
    assert!(incomplete_log.extend_to(git, &resolve_head()).is_none());
}

#[test]
fn missing_object_is_reported_and_loaded_once_restored() {
    let ScratchWorkspace { directory, workspace } = ScratchWorkspace::new();
    let hide_object_script = "sed -i '$d' tests/test_a.py; git commit -qam Fewer; echo '# x' >> \
                tests/test_a.py; git commit -qam Later
        id=$(git rev-parse HEAD~:tests/test_a.py); echo .git/objects/${id:0:2}/${id:2} > ~/object; \
                mv $(cat ~/object) ~/held";
    run_shell_script(directory.path(), hide_object_script, 0);

    let mut cached_loaders = LoaderSet::new(&workspace);
    let incomplete_dump = cached_loaders.dump_state(&workspace);
    assert!(
        incomplete_dump.contains("MissingFromClone") && !incomplete_dump.contains("test-removed"),
        "{incomplete_dump}"
    );
    run_shell_script(directory.path(), "mv ~/held $(cat ~/object)", 0);
    let complete_dump = cached_loaders.dump_state(&workspace);
    assert!(complete_dump.contains("test-removed") && !complete_dump.contains("MissingFromClone"));
}
