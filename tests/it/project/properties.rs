//! Seeded property tests that run the binary on random action sequences.

use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::TestProject;

fn build_seeded_config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig {
        rng_seed,
        failure_persistence: None,
        cases,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    }
}

/// Scripts that change git's state or file metadata without changing file content.
const GIT_STATE_SCRIPTS: &[&str] = &[
    "true",
    "git add -A",
    "git add -A; git commit -qm Work --allow-empty",
    "git add -N .",
    "git reset -q",
    "git rm -rqf --cached --ignore-unmatch .",
    "git ls-files -z | xargs -0r git update-index --assume-unchanged",
    "git checkout -q --orphan new$RANDOM$RANDOM",
    "find . -path ./.git -prune -o -type f -exec touch -d 2001-01-01 {} +",
];
const FILE_PATHS: &[&str] = &["a", "d/é b"];
/// File states whose contents have equal length, so that size cannot distinguish them.
const FILE_STATE_SCRIPTS: &[&str] = &[
    "",
    "echo 1 > \"$P\"",
    "echo 2 > \"$P\"",
    "echo 1 > \"$P\"; chmod +x \"$P\"",
    "ln -s 1 \"$P\"",
];

const AGENT_ACTION_SCRIPTS: &[&str] = &[
    "echo \"// $RANDOM\" >> src/a.rs",
    "echo x > debug.log",
    "touch broken; countersign check exit",
    "countersign start F1",
    "countersign start F2",
    "countersign verify F1",
    "countersign verify F2",
    "countersign block F2 -m stuck",
    "sed -i 's/\"todo\"/\"done\"/' feature_list.json",
    "git add -A; git commit -qm Work",
    "git stash -u",
    CLEANUP_SCRIPT,
    CLEANUP_SCRIPT,
];
const CLEANUP_SCRIPT: &str = "rm -f broken debug.log; printf '## Session 2\\nWrote %s\\n' $RANDOM >> \
                    progress.md; countersign check exit";

fn get_glyph(word: &Value) -> char {
    match word.as_str().unwrap() {
        "pass" | "done" => '✓',
        "fail" => '✗',
        "stale" => '~',
        "warn" => '!',
        "unknown" => '?',
        "waived" => '–',
        "active" => '●',
        "blocked" => '■',
        "todo" | "none" => '·',
        other => panic!("no glyph for {other}"),
    }
}

fn screen_matches_status(screen: &str, status: &Value) -> bool {
    let normalized =
        screen.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let has_row = |row: &Value| {
        normalized.contains(&format!(
            "{} {} ",
            get_glyph(&row["state"]),
            row["id"].as_str().unwrap()
        ))
    };
    let has_feature = |feature: &Value| {
        let glyphs =
            format!(" {} {} ", get_glyph(&feature["claimed"]), get_glyph(&feature["verified"]));
        let mut lines = normalized
            .lines()
            .filter_map(|line| line.split_once(feature["title"].as_str().unwrap()));
        lines.any(|(_, rest)| rest.contains(&glyphs))
    };

    status["exit"].as_array().unwrap().iter().all(has_row)
        && status["features"].as_array().unwrap().iter().all(has_feature)
        && screen.contains("✓ clean exit") == status["clean"]
        && screen.contains(&format!("WIP {}/1", status["wip"]["active"]))
}

proptest! {
    #![proptest_config(build_seeded_config(3))]

    #[test]
    fn fingerprint_changes_if_and_only_if_content_changes(
        steps in prop::collection::vec((0..FILE_PATHS.len(), 0..FILE_STATE_SCRIPTS.len(), prop::sample::select(GIT_STATE_SCRIPTS)), 40),
    ) {
        let project = TestProject::new_empty_repository();
        let (mut content, mut known) = (BTreeMap::from([(0, 0), (1, 0)]), HashMap::new());
        for (path, state, git_script) in steps {
            project.run_shell(&format!("mkdir -p d; P='{}'; rm -f \"$P\"\n{}\n{git_script}", FILE_PATHS[path], FILE_STATE_SCRIPTS[state]));
            content.insert(path, state);
            let fingerprint = project.get_status()["fingerprint"].as_str().unwrap().to_owned();
            for (other, other_fingerprint) in &known {
                prop_assert_eq!(*other == content, *other_fingerprint == fingerprint, "{:?} and {:?}, after {}", other, content, git_script);
            }
            known.insert(content.clone(), fingerprint);
        }
        prop_assert!((5..35).contains(&known.len()));
    }

    #[test]
    fn tui_status_and_hook_agree(work in Just(AGENT_ACTION_SCRIPTS.to_vec()).prop_shuffle()) {
        let project = TestProject::new_guarded();
        project.send_hook_event("SessionStart", json!({})).assert_exit_code(0);
        let mut tui = project.start_tui((160, 50));
        let mut verdicts = Vec::new();
        for step in work {
            project.try_run_shell(step);
            let status = project.get_status();
            tui.wait_for_screen(|screen| screen_matches_status(screen, &status));
            project.send_hook_event("Stop", json!({"stop_hook_active": true})).assert_exit_code(0);
            let stop: Value = serde_json::from_str(project.read(".countersign-local/journal.jsonl").lines().last().unwrap()).unwrap();
            prop_assert_eq!(stop["outcome"] == "clean", status["clean"] == true && stop["unmet"] == json!([]), "{}", step);
            let unmet = status["exit"].as_array().unwrap().iter().filter(|row| !"✓!–".contains(get_glyph(&row["state"])));
            let is_alert = |kind: &&Value| status["findings"].as_array().unwrap().iter().any(|finding| finding["kind"] == **kind);
            let conditions: Vec<&Value> = stop["unmet"].as_array().unwrap().iter().filter(|kind| !is_alert(kind)).collect();
            prop_assert_eq!(conditions, unmet.map(|row| &row["id"]).collect::<Vec<_>>(), "{}", step);
            verdicts.push(status["clean"] == true);
        }
        prop_assert!(verdicts.contains(&true) && verdicts.contains(&false));
    }
}
