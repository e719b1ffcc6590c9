//! Detects packages that are added to a manifest.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions};
use crate::project::snapshot::ProjectState;
use crate::secrets::detection::redact_secrets;
use crate::util::words::is_in_word_list;
use crate::util::{paths, text};

const KIND: FindingKind = FindingKind::info("dependency-added")
    .with_rationale("Its code runs with the project's rights.");

const MANIFEST_NAMES: &str = "package.json Cargo.toml pyproject.toml go.mod pom.xml Gemfile \
    build.gradle build.gradle.kts";

#[derive(Debug)]
struct AddedDependencies {
    path: String,
    names: Vec<String>,
    lines: Vec<(usize, String)>,
}

impl DetectorData for AddedDependencies {}

/// Reports `dependency-added` findings.
pub struct DependencyAddedDetector;

impl Detector for DependencyAddedDetector {
    fn scans_content(&self, _state: &ProjectState, change: &FileChange) -> bool {
        let name = paths::file_name(&change.path);
        let is_list = name.starts_with("requirements") && name.ends_with(".txt");
        (is_list || is_in_word_list(name, MANIFEST_NAMES))
            && !paths::is_vendored_or_generated(&change.path)
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let path = versions.change.path.clone();
        let old = parse_dependency_names(&path, versions.old)?;
        let new = parse_dependency_names(&path, versions.new)?;
        let names: Vec<String> = new.difference(&old).cloned().collect();

        let matching_lines = versions
            .added_lines()
            .iter()
            .filter(|(_, text)| names.iter().any(|name| text.contains(name)));
        let lines = matching_lines.take(12).map(|(line, text)| {
            (*line, format!("+{}", text::truncate_chars(&redact_secrets(text), 140)))
        });
        let lines = lines.collect();
        (!names.is_empty()).then(|| Arc::new(AddedDependencies { path, names, lines }) as _)
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut findings = Vec::new();
        for revision in context.revisions() {
            for AddedDependencies { path, names, lines } in revision.detector_data() {
                let finding = FindingBuilder::for_file(
                    KIND,
                    revision,
                    path,
                    format!("{path} adds {}", text::join_truncated(names, 5)),
                );
                let hunk = lines.iter().map(|(_, text)| text.clone());
                findings.push(
                    finding
                        .with_hunk(lines.first().map(|line| line.0), hunk)
                        .with_active_features(),
                );
            }
        }
        findings
    }
}

/// Returns the dependency names in the manifest `text`, or `None` if it does not parse.
fn parse_dependency_names(path: &str, text: &str) -> Option<BTreeSet<String>> {
    let lines = || text.lines().map(str::trim);
    let get_quoted = |line: &str| line.split(['"', '\'']).nth(1).map(str::to_owned);

    let mut names = BTreeSet::new();
    match paths::extension(path) {
        _ if text.is_empty() => {}
        "json" => collect_table_dependencies(&serde_json::from_str(text).ok()?, false, &mut names),
        "toml" => collect_table_dependencies(&toml::from_str(text).ok()?, false, &mut names),
        "txt" => names.extend(lines().filter_map(parse_requirement_name)),
        "mod" => {
            let direct =
                lines().filter(|line| line.contains(" v") && !line.contains("// indirect"));
            names.extend(
                direct
                    .filter_map(|line| line.split(' ').find(|part| part.contains('/')))
                    .map(str::to_owned),
            );
        }
        "xml" => {
            let ids = text
                .split("<dependency>")
                .skip(1)
                .filter_map(|part| part.split("<artifactId>").nth(1));
            names.extend(ids.filter_map(|id| id.split('<').next()).map(str::to_owned));
        }
        _ => {
            let is_declaration = |line: &&str| {
                line.starts_with("gem ") || line.to_lowercase().contains("implementation")
            };
            let strip_version =
                |coordinate: String| coordinate.split(':').take(2).collect::<Vec<_>>().join(":");
            names.extend(lines().filter(is_declaration).filter_map(get_quoted).map(strip_version));
        }
    }
    Some(names)
}

fn collect_table_dependencies(
    value: &Value,
    is_in_dependencies: bool,
    names: &mut BTreeSet<String>,
) {
    match value {
        Value::Array(entries) if is_in_dependencies => {
            names.extend(
                entries.iter().filter_map(Value::as_str).filter_map(parse_requirement_name),
            );
        }
        Value::Object(table) => {
            for (key, value) in table {
                if is_in_dependencies && !value.is_array() {
                    names.insert(key.clone());
                } else {
                    collect_table_dependencies(
                        value,
                        is_in_dependencies || key.to_lowercase().contains("dependenc"),
                        names,
                    );
                }
            }
        }
        _ => {}
    }
}

/// Returns the package name of a requirement such as `requests[socks]>=2`.
fn parse_requirement_name(line: &str) -> Option<String> {
    let name = line.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next()?;
    name.starts_with(char::is_alphabetic).then(|| name.to_owned())
}
