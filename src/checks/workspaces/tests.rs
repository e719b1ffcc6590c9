//! Detected commands and omitted members of each kind of workspace.

use super::describe_omitted_members;
use crate::checks::command_detection::detect_check_commands;
use crate::checks::definition::{CheckId, CheckStep};
use crate::fs::write_within_root;
use crate::git::manifest::TreeManifest;
use crate::git::object_id::{Blob, ObjectId};
use crate::test_runners::test_result::{TestOutcome, TestResult};

struct Fixture {
    directory: tempfile::TempDir,
    manifest: TreeManifest,
}

impl Fixture {
    fn new(files: &[(&str, &str)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut entries = Vec::new();
        for (path, content) in files {
            write_within_root(directory.path(), path, content).unwrap();
            let blob = Blob { mode: Blob::FILE, id: ObjectId("0".repeat(40)) };
            entries.push(((*path).to_owned(), Some(blob)));
        }
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        Self { directory, manifest: TreeManifest::default().with_changes(&entries) }
    }

    /// Returns the detected test commands, after asserting that they omit no member.
    fn detect_tests(&self) -> Vec<String> {
        let root = self.directory.path();
        let steps = &detect_check_commands(root, "")[&CheckId::Tests];
        assert_eq!(describe_omitted_members(root, &self.manifest, steps, &[]), [""; 0]);
        steps.iter().map(CheckStep::to_display_string).collect()
    }

    fn describe_omissions(&self, command: &str, tests: &[TestResult]) -> String {
        let steps = [CheckStep::new(command)];
        describe_omitted_members(self.directory.path(), &self.manifest, &steps, tests).concat()
    }
}

const RUST_TEST: &str = "#[test]\nfn adds() {}\n";

fn create_cargo_workspace(root_manifest: &str) -> Fixture {
    Fixture::new(&[
        ("Cargo.toml", root_manifest),
        ("Makefile", "test:\n\t@cargo test\n"),
        ("crates/billing/Cargo.toml", "[package]\nname = 'shop-billing'\n"),
        ("crates/billing/src/lib.rs", RUST_TEST),
        ("crates/cli/Cargo.toml", "[package]\nname = 'cli'\n"),
        ("crates/cli/src/main.rs", "fn main() {}\n"),
    ])
}

#[test]
fn cargo_members_outside_the_default_set_are_run_or_reported() {
    for root_manifest in [
        "[package]\nname = 'shop'\n[workspace]\nmembers = ['crates/*']\n",
        "[workspace]\nmembers = ['crates/*']\ndefault-members = ['crates/cli']\n",
        "[package]\nname = 'shop'\n[workspace]\n[dependencies]\nb = { path = 'crates/billing' }\n",
    ] {
        let fixture = create_cargo_workspace(root_manifest);
        assert_eq!(fixture.detect_tests(), ["cargo test --workspace"]);

        for command in ["cargo test", "cargo +nightly nextest run", "make test"] {
            assert_eq!(
                fixture.describe_omissions(command, &[]),
                "the tests in crates/billing did not run; add `--workspace` to the command"
            );
        }
        for command in [
            "cargo test -p shop",
            "cargo test && cargo test -p shop-billing",
            "cargo test && cd crates/billing && cargo test",
            "cargo build",
        ] {
            assert_eq!(fixture.describe_omissions(command, &[]), "", "{command}");
        }
    }

    let fixture = create_cargo_workspace("[workspace]\nmembers = ['crates/*']\n");
    assert_eq!(fixture.detect_tests(), ["cargo test"]);
}

#[test]
fn nested_go_modules_are_run_or_reported() {
    let modules = [
        ("services/api/go.mod", "module api\n"),
        ("services/api/cart/cart_test.go", ""),
        ("tools/go.mod", "module tools\n"),
        ("testdata/sample/go.mod", "module sample\n"),
        ("testdata/sample/sample_test.go", ""),
    ];
    let fixture = Fixture::new(&[&modules[..], &[("go.mod", "module shop\n")]].concat());
    assert_eq!(fixture.detect_tests(), ["go test ./...", "go test ./... (in services/api)"]);
    assert!(fixture.describe_omissions("go test ./...", &[]).contains("in services/api did"));
    assert_eq!(fixture.describe_omissions("go test ./... ./services/api/...", &[]), "");
    assert_eq!(fixture.describe_omissions("go test ./cart", &[]), "");

    for (work_file, expected) in [
        ("use (\n\t./services/api // the API\n)\n", "go test ./... (in services/api)"),
        ("use ./tools\n", "GOWORK=off go test ./... (in services/api)"),
    ] {
        let fixture = Fixture::new(&[&modules[..], &[("go.work", work_file)]].concat());
        assert_eq!(fixture.detect_tests(), [expected]);
    }
}

fn create_node_workspace(root_script: &str, extra_file: (&str, &str)) -> Fixture {
    let scripts = serde_json::json!({"test": Some(root_script).filter(|text| !text.is_empty())});
    let package = serde_json::json!({"workspaces": ["packages/*"], "scripts": scripts});
    Fixture::new(&[
        ("package.json", &package.to_string()),
        ("packages/cart/package.json", r#"{"name": "cart", "scripts": {"test": "mocha"}}"#),
        ("packages/cart/cart.test.js", ""),
        ("packages/docs/package.json", r#"{"name": "docs"}"#),
        extra_file,
    ])
}

#[test]
fn node_workspace_members_are_run_or_reported() {
    let readme = ("README.md", "");
    let pnpm = ("pnpm-workspace.yaml", "packages:\n  - 'packages/**' # all\n");
    for (root_script, extra_file, expected) in [
        ("", readme, "npm test (in packages/cart)"),
        ("", ("yarn.lock", ""), "yarn test (in packages/cart)"),
        ("mocha test", pnpm, "pnpm test, pnpm test (in packages/cart)"),
        ("turbo run test", readme, "npm test"),
        ("npm test --workspaces", readme, "npm test"),
        ("npm test -w cart", readme, "npm test"),
        ("vitest run", readme, "npm test"),
    ] {
        let fixture = create_node_workspace(root_script, extra_file);
        assert_eq!(fixture.detect_tests().join(", "), expected);
    }

    let create_test = |file: &str| [TestResult::new(Some(file.into()), "adds", TestOutcome::Pass)];
    let fixture = create_node_workspace("vitest run", readme);
    let warning = fixture.describe_omissions("npm test", &create_test("root.test.js"));
    assert!(warning.contains("in packages/cart did not run"), "{warning}");
    let member_test = create_test("packages/cart/cart.test.js");
    assert_eq!(fixture.describe_omissions("npm test", &member_test), "");
}
