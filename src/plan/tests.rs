//! Tests plan parsing and editing with one fixture per schema and encoding, and seeded properties.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::edit::apply_state_change_to_file;
use super::feature::{FeatureList, FeatureState};
use super::feature_matching::FeatureDiff;
use super::format::StateChangeRequest;
use super::read::parse_plan_bytes;
use crate::checks::command_detection::detect_check_commands;
use crate::checks::definition::CheckId;
use crate::config::parse_config;
use crate::config::settings::ListSchemaOverrides;
use crate::error::ParseError;
use crate::fs::write_without_fsync;
use crate::progress_log::log::LogSection;
use crate::progress_log::parse_log;

fn apply_edit(bytes: &[u8], change: &StateChangeRequest) -> Result<Vec<u8>, ParseError> {
    apply_state_change_to_file("features.json", bytes, change)
}

fn parse_list(bytes: impl AsRef<[u8]>) -> Result<(FeatureList, Option<ParseError>), ParseError> {
    parse_plan_bytes("features.json", &ListSchemaOverrides::default(), bytes.as_ref())
}

fn format_states(list: &FeatureList) -> String {
    list.features
        .iter()
        .map(|feature| format!("{}:{}", feature.id, feature.state))
        .collect::<Vec<_>>()
        .join(" ")
}

const SCHEMA_FIXTURES: &[(&str, &str)] = &[
    (
        r#"[{"description": "a", "steps": ["x"], "passes": true}, null, {"description": "é", "passes": "false"}]"#,
        "1:done 2:todo",
    ),
    (
        r#"{"features": [{"id": 1, "name": "a", "Status": "In-Progress", "evidence": []}, {"id": 2, "name": "b", "Status": "PASSING"}]}"#,
        "1:active 2:done",
    ),
    (
        r#"{"branchName": "b", "userStories": [{"id": "US-1", "title": "a", "passes": false, "notes": ""}]}"#,
        "US-1:todo",
    ),
    (
        r#"{"stories": [{"slug": "a", "desc": "a", "started": true, "complete": false}]}"#,
        "a:active",
    ),
    (
        r#"{"tests": [{"id": "t", "behavior": "a", "state": "failing", "evidence": {"log": "x"}}]}"#,
        "t:todo",
    ),
    (
        r#"{"phases": [{"name": "p", "status": "done", "features": [{"id": "a", "title": "a", "status": "not started", "blocker": null}]}]}"#,
        "a:todo",
    ),
    (
        r#"[{"id": "Phase 1", "status": "done", "tasks": [{"id": "a", "title": "a", "status": "planned"}]}]"#,
        "a:todo",
    ),
    (
        r#"{"features": {"a": {"title": "a", "status": "deferred", "evidence": "old"}, "b": {"title": "b", "status": "blocked"}}}"#,
        "a:dropped b:blocked",
    ),
    (
        r#"{"auth": [{"id": "a", "title": "a", "state": "done"}], "order_history": [{"id": "b", "title": "b", "state": "todo"}]}"#,
        "a:done b:todo",
    ),
    (
        r#"{"epics": [{"id": "e", "status": "todo"}], "features": [{"id": "a", "title": "a", "status": "partial", "passes": true, "steps": [{"id": "s", "title": "s", "done": true}]}]}"#,
        "a:active",
    ),
    (
        r#"{"status_legend": {"live": "done, and deployed"}, "features": [{"id": "a", "title": "a", "status": "live"}, {"id": "b", "title": "b", "status": "done-ish"}]}"#,
        "a:done b:unknown",
    ),
    (r#"{"features": [{"id": "a", "title": "a", "priority": "P1"}]}"#, "a:unknown"),
];

/// Returns `json` in several encodings and wrappers, each with whether it causes a parse error.
fn build_encoding_variants(json: &str) -> Vec<(Vec<u8>, bool)> {
    let spaced = json.replace(", \"", ",\r\n\t\"");
    vec![
        (spaced.clone().into(), false),
        (format!("\u{feff} {json} \n").into(), false),
        (format!("\u{feff}{spaced}").encode_utf16().flat_map(u16::to_le_bytes).collect(), false),
        (format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_be_bytes).collect(), false),
        (format!("// note\n{json}").into(), true),
        (format!("```json\n{json}\n```\n").into(), true),
        (json.replace("}]", "},]").replace("}}}", "},}}").into(), true),
        (json.chars().map(|c| c as u8).collect(), !json.is_ascii()),
    ]
}

/// Returns whether `bytes` is neither UTF-8 nor UTF-16 with a BOM. Such a file is never edited.
fn has_encoding_error(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_err() && !matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

#[test]
fn every_schema_parses_identically_in_every_encoding() {
    for (json, expected) in SCHEMA_FIXTURES {
        let (clean, _) = parse_list(json).unwrap();
        assert_eq!(format_states(&clean), *expected);

        for (bytes, has_parse_error) in build_encoding_variants(json) {
            let (list, error) = parse_list(&bytes).unwrap();
            assert_eq!(
                (format_states(&list), error.is_some_and(|error| error.line.is_some())),
                (format_states(&clean), has_parse_error),
                "{json}"
            );
            assert!(!json.is_ascii() || list == clean);
        }
    }
}

#[test]
fn edit_is_byte_exact_in_every_encoding() {
    for (fixture_index, target_state, old, new) in [
        (0, FeatureState::Todo, r#""passes": true"#, r#""passes": false"#),
        (
            1,
            FeatureState::Done,
            r#""In-Progress", "evidence": []"#,
            r#""PASSING", "evidence": ["why"]"#,
        ),
        (2, FeatureState::Done, "false", "true"),
        (3, FeatureState::Done, "false", "true"),
        (4, FeatureState::Active, "failing", "in_progress"),
        (
            5,
            FeatureState::Blocked,
            r#""not started", "blocker": null"#,
            r#""blocked", "blocker": "why""#,
        ),
        (
            7,
            FeatureState::Done,
            r#""deferred", "evidence": "old""#,
            r#""done", "evidence": "old; why""#,
        ),
        (9, FeatureState::Todo, r#""partial", "passes": true"#, r#""todo", "passes": false"#),
        (11, FeatureState::Active, r#""P1""#, r#""P1", "status": "in_progress""#),
    ] {
        let json = SCHEMA_FIXTURES[fixture_index].0;
        let change = StateChangeRequest {
            index: 0,
            target_state,
            reason: matches!(target_state, FeatureState::Done | FeatureState::Blocked)
                .then_some("why"),
        };

        for ((before, _), (after, _)) in build_encoding_variants(json)
            .into_iter()
            .zip(build_encoding_variants(&json.replacen(old, new, 1)))
        {
            let expected = (!has_encoding_error(&before)).then_some(after);
            assert_eq!(apply_edit(&before, &change).ok(), expected, "{json}");
        }
    }
}

#[test]
fn parse_error_names_its_cause() {
    for (text, cause) in [
        ("", "empty"),
        (r#"[{"id": "a", "passes": tr"#, "cut off"),
        ("[\n<<<<<<< ours\n", "conflict"),
        (r#"[{"id": "a", "passes": false, "id": "b", "passes": true}]"#, "two ids"),
        (r#"["age", "height"]"#, "not a feature list"),
        (r#"[{"name": "beta", "status": "active", "enabled": true}]"#, "not a feature list"),
    ] {
        assert!(parse_list(text).unwrap_err().message.contains(cause), "{text}");
    }
}

#[test]
fn ambiguous_content_produces_warnings() {
    let (list, _) = parse_list(r#"{"wip_limit": 2, "bugs": [{"title": "x", "status": "todo"}], "features": [
        {"id": "a", "title": "a", "status": "qa", "depends": "b"}, {"id": "b", "title": "b", "status": "todo", "passes": true, "dependsOn": ["a", "z"]},
        {"id": "c", "title": "c", "status": "todo"}, {"id": "c", "title": "d", "status": "todo"}]}"#).unwrap();

    for warning in
        ["unknown state words: qa", "disagree", "duplicate ids: c", "b on z", "cycle", "`bugs`"]
    {
        assert!(
            list.warnings.iter().any(|actual| actual.contains(warning)),
            "{warning}: {:?}",
            list.warnings
        );
    }

    assert_eq!(list.wip_limit, Some(2));
    let schema_overrides =
        parse_config(b"[list]\nstates = { qa = \"active\" }\nkeys = { state = \"lane\" }")
            .unwrap()
            .schema_overrides;
    assert_eq!(
        format_states(
            &parse_plan_bytes(
                "features.json",
                &schema_overrides,
                br#"[{"title": "a", "lane": "QA"}]"#
            )
            .unwrap()
            .0
        ),
        "1:active"
    );
}

#[test]
fn commands_come_only_from_verification_fields() {
    let (list, _) = parse_list(r#"[{"title": "a", "passes": false, "steps": ["cargo test"], "verification": ["make test passes", "npm test"], "layers": [{"cmd": "mytool e2e"}], "cwd": "web"}]"#).unwrap();
    assert_eq!(
        list.features[0].commands.iter().map(|step| step.to_display_string()).collect::<Vec<_>>(),
        ["npm test (in web)", "mytool e2e (in web)"]
    );
}

#[test]
fn log_parser_finds_newest_entry_and_next_step() {
    for (text, entries, newest, next) in [
        (
            "# Log\n## Codebase Patterns\n## 2026-01-01 - US-1\n## 2026-01-02 - US-2\n- Next: \
             ship\n- next-auth: v5\n",
            2,
            "US-2",
            "ship",
        ),
        (
            "## Session Log\n### Session 9\n**Next Steps:**\n1. polish\n### Session 8\nNext: old\n",
            2,
            "9",
            "polish",
        ),
        ("## 会话 N\n## 会话 1\n## 会话 2\n### 下一步\n- 登录\n", 2, "2", "登录"),
        (
            "--- Phiên 1 ---\r\n=== Phiên 2 ===\r\n- Bước tốt nhất tiếp theo: giỏ hàng\r\n",
            2,
            "2",
            "giỏ hàng",
        ),
        ("[2026-01-01] a\r[2026-01-02] b\r다음: 결제\r", 2, "b", "결제"),
        ("2026-01-01T11:00:00Z a\n2026-01-01T12:00:00Z b\nPróximo: pago\n", 2, "b", "pago"),
        (
            "## 03-01 a\n## 03-02 b\n```\n## 03-09 quoted\n```\n### Naechste Schritte\nTesten\n",
            2,
            "b",
            "Testen",
        ),
        (
            "## Session 2, 2026-01-02\n## Session 1, 2026-01-01\n## Email template, Session 3 \
             (2026-01-03)\nNext: go\n",
            3,
            "3",
            "go",
        ),
        ("# State\n## YYYY-MM-DD\n## What's Next\n- begin\n", 0, "", "begin"),
    ] {
        let log = parse_log("log", text.as_bytes());
        assert_eq!(
            (log.entries.len(), log.section(LogSection::NextStep)),
            (entries, Some(next)),
            "{text}"
        );
        assert!(log.newest_entry().map_or("", |entry| &entry.heading).contains(newest), "{text}");
    }
}

#[test]
fn commands_are_detected_in_root_and_subdirectories() {
    for (file, text, tests) in [
        ("Cargo.toml", "", "cargo test"),
        ("web/package.json", r#"{"scripts": {"test": "jest"}}"#, "npm test (in web)"),
        ("justfile", "test:\n  true", "just test"),
        ("go.mod", "", "go test ./..."),
        ("pom.xml", "", "mvn -B test"),
        ("build.gradle", "", "gradle test --rerun-tasks"),
        ("pytest.ini", "", "pytest"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        write_without_fsync(&directory.path().join(file), text).unwrap();
        assert_eq!(
            detect_check_commands(directory.path(), "")[&CheckId::Tests][0].to_display_string(),
            tests
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1500, ..ProptestConfig::default() })]

    #[test]
    fn edit_changes_only_the_target_feature(fixture_index in 0..SCHEMA_FIXTURES.len(), variant_index in 0..8usize, to in prop::sample::select(&[FeatureState::Done, FeatureState::Active, FeatureState::Blocked][..]), reason in "\\PC{1,9}") {
        let (json, _) = SCHEMA_FIXTURES[fixture_index];
        let bytes = build_encoding_variants(json).swap_remove(variant_index).0;
        let result = apply_edit(&bytes, &StateChangeRequest { index: 0, target_state: to, reason: Some(&reason) });
        prop_assert_eq!(result.is_err(), has_encoding_error(&bytes));
        let Ok(edited) = result else { return Ok(()) };
        let before = parse_list(&bytes).unwrap().0;
        let after = parse_list(&edited).unwrap().0;
        prop_assert_eq!(&before.features[1..], &after.features[1..]);
        prop_assert_eq!(&before.features[0].digest, &after.features[0].digest);
        prop_assert!(after.features[0].state == to || before.has_boolean_states && to != FeatureState::Done);
        // An edit only replaces or extends values: all of the original separators and whitespace
        // remain, in order.
        let mut rest = edited.iter();
        let removed_space_count = usize::from(json.contains("not started"));
        let lost_count = bytes.iter().filter(|byte| b"{}[],:\r\n\t/`".contains(byte)).filter(|byte| !rest.any(|edited_byte| edited_byte == *byte)).count();
        prop_assert_eq!(lost_count, 0);
        prop_assert!(edited.iter().filter(|byte| **byte == b' ').count() + removed_space_count >= bytes.iter().filter(|byte| **byte == b' ').count());
        prop_assert!(edited.starts_with(&bytes[..8]) && edited.ends_with(&bytes[bytes.len() - 2..]));
    }

    #[test]
    fn feature_and_key_order_do_not_affect_matching(order in Just((0..6).collect::<Vec<usize>>()).prop_shuffle(), keys in Just(vec![0, 1, 2, 3]).prop_shuffle(), has_ids: bool) {
        let build_json = |order: &[usize], keys: &[usize]| {
            let format_field = |n: usize, key: usize| [format!("\"{}\": \"F{n}\"", if has_ids { "id" } else { "x" }), format!("\"title\": \"t{n}\""), format!("\"steps\": [\"s{n}\"]"), format!("\"passes\": {}", n < 3)][key].clone();
            format!("[{}]", order.iter().map(|&n| format!("{{{}}}", keys.iter().map(|&key| format_field(n, key)).collect::<Vec<_>>().join(","))).collect::<Vec<_>>().join(",\n"))
        };
        let original = parse_list(build_json(&[0, 1, 2, 3, 4, 5], &[0, 1, 2, 3])).unwrap().0;
        let shuffled = parse_list(build_json(&order, &keys)).unwrap().0;
        prop_assert_eq!(FeatureDiff::new(&original, &shuffled).matched.iter().filter(|(old, new)| old.digest == new.digest && old.state == new.state).count(), 6);
    }

    #[test]
    fn corrupt_input_never_panics_and_truncated_list_is_rejected(fixture_index in 0..SCHEMA_FIXTURES.len(), split_index: prop::sample::Index, noise in "[-#\\[\\]{}\",:0-9a-z \n月é`*/]{0,60}", byte: u8) {
        let json = SCHEMA_FIXTURES[fixture_index].0.as_bytes();
        let (prefix, rest) = json.split_at(split_index.index(json.len()));
        prop_assert!(parse_list(prefix).is_err());
        let bytes = [prefix, noise.as_bytes(), &[byte], rest].concat();
        _ = (parse_list(&bytes), parse_config(&bytes), parse_log("", &bytes), parse_log("", format!("## {noise}\n{noise}").as_bytes()), apply_edit(&bytes, &StateChangeRequest { index: 0, target_state: FeatureState::Done, reason: Some("x") }));
    }
}

#[test]
fn log_entry_supports_date_below_heading_and_wrapped_lines() {
    let text = "# Log\n\n## The cart\n**Date:** 2026-03-04\n\n### Next\n\
                - Teach the checkout about coupons, and about the rounding\n  of totals.\n\
                - Search\n\n***\n";
    let log = parse_log("log", text.as_bytes());
    assert_eq!(log.entries.len(), 1);

    let next = log.section(LogSection::NextStep).unwrap();
    assert_eq!(next, "Teach the checkout about coupons, and about the rounding of totals.\nSearch");
}
