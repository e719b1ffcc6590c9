//! Enforces the rules of docs/architecture.md, and checks the links in the docs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

/// Path prefixes of the files that compute verdicts, and therefore perform no I/O.
const PURE_PATHS: &[&str] = &[
    "audit/analysis/",
    "audit/detectors/",
    "audit/review",
    "checks/verdict",
    "monitor/agent_state/",
    "proof/fail_to_pass/verdict",
    "proof/verification",
    "stamps/subjects/",
    "util/",
    "workflow/board",
    "workflow/conditions/",
    "workflow/rules",
    "workflow/stop_gate",
];

struct SourceFile {
    /// The path relative to `src/`.
    path: String,
    /// The text before the file's test module.
    code: String,
}

impl SourceFile {
    fn top_directory(&self) -> &str {
        self.path.split('/').next().unwrap()
    }
}

fn get_crate_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn find_files_with_suffix(directory: &Path, suffix: &str) -> Vec<PathBuf> {
    let paths = ignore::Walk::new(directory).map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.to_string_lossy().ends_with(suffix)).collect()
}

/// Reads each file in a subdirectory of `src/`, except those that hold only test code.
fn read_source_files() -> Vec<SourceFile> {
    let source_root = get_crate_root().join("src");

    let mut files = Vec::new();
    for file in find_files_with_suffix(&source_root, ".rs") {
        let path = file.strip_prefix(&source_root).unwrap().to_str().unwrap().to_owned();
        let is_test_code = path.starts_with("fuzz/")
            || ["tests.rs", "test_fixtures.rs", "test_helpers.rs"]
                .iter()
                .any(|name| path.ends_with(&format!("/{name}")));
        if path.contains('/') && !is_test_code {
            let text = std::fs::read_to_string(&file).unwrap();
            let code = text.split("\nmod tests {").next().unwrap().to_owned();
            files.push(SourceFile { path, code });
        }
    }
    files
}

#[test]
fn no_feature_or_library_imports_a_front_end() {
    const FRONT_ENDS: &[&str] = &["cli", "tui", "hook"];

    for file in read_source_files() {
        let imported =
            FRONT_ENDS.iter().find(|name| file.code.contains(&format!("crate::{name}::")));
        assert!(FRONT_ENDS.contains(&file.top_directory()) || imported.is_none(), "{}", file.path);
    }
}

#[test]
fn only_front_ends_draw_and_print() {
    for file in read_source_files() {
        let directory = file.top_directory();
        assert!(directory == "tui" || !file.code.contains("ratatui"), "{} draws", file.path);
        let may_print = ["tui", "cli"].contains(&directory);
        assert!(may_print || !file.code.contains("println!"), "{} prints", file.path);
    }
}

#[test]
fn verdicts_perform_no_io() {
    let files = read_source_files();
    for prefix in PURE_PATHS {
        let pure_files: Vec<_> =
            files.iter().filter(|file| file.path.starts_with(prefix)).collect();
        assert!(!pure_files.is_empty(), "no file starts with {prefix}");
        for file in pure_files {
            let io_module = ["fs::", "process::"].into_iter().find(|name| file.code.contains(name));
            assert_eq!(io_module, None, "{}", file.path);
        }
    }
}

#[test]
fn type_names_are_unique() {
    let definition = Regex::new(r"(?m)^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut names = HashSet::new();
    for file in read_source_files() {
        for captures in definition.captures_iter(&file.code) {
            assert!(names.insert(captures[1].to_owned()), "{} in {}", &captures[1], file.path);
        }
    }
    assert!(names.contains("Feature"));
}

/// Returns the anchors that a Markdown renderer gives the headings of `page`.
fn extract_heading_anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    let to_anchor = |heading: &str| {
        let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        text.replace(
            |character: char| !character.is_alphanumeric() && !"-_".contains(character),
            "",
        )
    };
    headings.map(to_anchor).collect()
}

#[test]
fn doc_links_resolve() {
    let mut pages = find_files_with_suffix(&get_crate_root().join("docs"), ".md");
    pages
        .extend(["README.md", "AGENTS.md", "CHANGELOG.md"].map(|name| get_crate_root().join(name)));

    let mut link_count = 0;
    let mut broken_links = Vec::new();
    for page in pages {
        for event in Parser::new(&std::fs::read_to_string(&page).unwrap()) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            if dest_url.contains("://") {
                continue;
            }

            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || {
                extract_heading_anchors(&std::fs::read_to_string(&target).unwrap())
                    .contains(&anchor.to_owned())
            };

            link_count += 1;
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken_links.push(format!("{}: {dest_url}", page.display()));
            }
        }
    }

    assert!(link_count > 20 && broken_links.is_empty(), "{broken_links:#?}");
}
