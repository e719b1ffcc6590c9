//! Converts the feature objects of a parsed document to features, using the inferred key roles.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::schema_inference::{FeatureObject, SchemaReader, get_property};
use super::value::{DocumentValue, ObjectNode, get_scalar_text};
use crate::checks::definition::CheckStep;
use crate::config::settings::FieldRole;
use crate::plan::commands::extract_command;
use crate::plan::dependencies::{collect_list_warnings, resolve_dependency_ids};
use crate::plan::feature::{Feature, FeatureCriteria, FeatureList, FeatureState};
use crate::plan::synonyms::{
    AWAITING_REVIEW_WORDS, COMMAND_KEYS, LEGEND_KEYS, PROGRESS_KEYS, SINGLE_ACTIVE_KEYS,
    WIP_LIMIT_KEYS, find_key_role, normalize_key, parse_boolean_word, parse_priority,
};
use crate::plan::task::update_title_hashes;
use crate::util::{paths, text};

/// Builds a feature list from `items`. `directory` is the working directory of its commands.
pub fn build_feature_list<'a>(
    root: &'a DocumentValue<'a>,
    items: &[FeatureObject<'a>],
    reader: &SchemaReader,
    directory: &str,
) -> FeatureList {
    let document = root.as_object();
    let legend = document.map(parse_state_legend).unwrap_or_default();
    let get_explicit_id =
        |item: &FeatureObject| item.text(FieldRole::Id).or(item.key).map(str::to_owned);
    let mut resolver = StateResolver {
        reader,
        legend: &legend,
        unknown_words: BTreeSet::new(),
        conflicting_ids: Vec::new(),
        missing_state_count: 0,
    };

    let mut features: Vec<Arc<Feature>> = items
        .iter()
        .enumerate()
        .map(|(index, item)| {
            let id = get_explicit_id(item).unwrap_or_else(|| (index + 1).to_string());
            let state = resolver.resolve_state(item, &id);
            Arc::new(build_feature(item, id, state, directory))
        })
        .collect();
    resolve_dependency_ids(&mut features);

    let has_state_word = |item: &FeatureObject| {
        item.text(FieldRole::State)
            .is_some_and(|word| parse_boolean_word(&normalize_key(word)).is_none())
    };
    let mut list = FeatureList {
        // Half is enough: adding one feature without an id must not invalidate the other ids.
        has_ids: items.iter().filter_map(get_explicit_id).count() * 2 >= items.len(),
        has_boolean_states: !items.iter().any(has_state_word)
            && items.iter().any(FeatureObject::has_state),
        branch: document
            .and_then(|document| get_scalar_text(get_property(document, "branchname")?))
            .map(str::to_owned),
        wip_limit: document.and_then(parse_wip_limit),
        warnings: resolver.warnings(),
        features,
        ..FeatureList::default()
    };
    update_title_hashes(&mut list);

    let uncounted = reader.find_uncounted_work(root, items);
    list.warnings.extend((!uncounted.is_empty()).then(|| {
        format!("unfinished work that is not counted, in {}", text::join_truncated(uncounted, 5))
    }));
    list.warnings.extend(collect_list_warnings(&list));
    list
}

fn build_feature(
    item: &FeatureObject,
    id: String,
    state: FeatureState,
    directory: &str,
) -> Feature {
    let get_lines = |role| {
        item.fields_with_role(role)
            .flat_map(|field| flatten_to_lines(&field.value, role))
            .collect::<Vec<_>>()
    };
    // Many lists have only a description, and then its first line is the title.
    let mut description: Vec<String> = item
        .fields_with_role(FieldRole::Title)
        .chain(item.fields_with_role(FieldRole::Description))
        .flat_map(|field| flatten_to_lines(&field.value, FieldRole::Description))
        .collect();

    let title = if description.is_empty() { id.clone() } else { description.remove(0) };
    let feature_cwd = item.text(FieldRole::Cwd).filter(|cwd| *cwd != ".");
    let cwd = feature_cwd.map_or_else(|| directory.to_owned(), |cwd| paths::join(directory, cwd));
    let mut commands = Vec::new();

    for field in item.fields_with_role(FieldRole::Verify) {
        collect_commands(
            &field.value,
            &cwd,
            ["cmd", "command"].iter().any(|word| normalize_key(field.name()).contains(word)),
            &mut commands,
        )
    }

    let mut verification = get_lines(FieldRole::Verify);
    // The working directory is part of the criteria, since it affects what a command checks.
    verification.extend(feature_cwd.map(|cwd| format!("in {cwd}")));

    let criteria = FeatureCriteria {
        title,
        description,
        steps: get_lines(FieldRole::Steps),
        verification,
        cited_requirements: Vec::new(),
    };
    let is_placeholder = |word: &String| {
        word.is_empty() || ["none", "-", "n/a", "false"].contains(&word.to_lowercase().as_str())
    };
    let dependencies = get_lines(FieldRole::Depends)
        .iter()
        .flat_map(|line| line.split(','))
        .map(|id| id.trim().to_owned())
        .filter(|id| !is_placeholder(id))
        .collect();

    Feature {
        id,
        digest: criteria.digest(),
        criteria,
        state,
        is_awaiting_review: item
            .text(FieldRole::State)
            .is_some_and(|word| AWAITING_REVIEW_WORDS.contains(&normalize_key(word).as_str())),
        commands,
        priority: item.text(FieldRole::Priority).and_then(parse_priority),
        dependencies,
        evidence: get_lines(FieldRole::Evidence),
        notes: get_lines(FieldRole::Notes),
        blocker: Some(get_lines(FieldRole::Blocker).join("; "))
            .filter(|blocker| !blocker.is_empty()),
        files: get_lines(FieldRole::Files)
            .into_iter()
            .filter(|path| !path.contains(' ') && path.contains(['/', '.']))
            .collect(),
        group: item.text(FieldRole::Group).or(item.group).map(str::to_owned),
        test_references: item
            .unrecognized_fields()
            .filter(|field| {
                ["test", "spec"].iter().any(|word| normalize_key(field.name()).contains(word))
            })
            .flat_map(|field| flatten_to_lines(&field.value, FieldRole::Notes))
            .collect(),
        ..Feature::default()
    }
}

/// Flattens `value` to lines of text. The result does not depend on the order of object keys.
fn flatten_to_lines(value: &DocumentValue, role: FieldRole) -> Vec<String> {
    let is_criteria = matches!(role, FieldRole::Steps | FieldRole::Verify | FieldRole::Description);
    match value {
        DocumentValue::Array(array) => {
            array.elements.iter().flat_map(|element| flatten_to_lines(element, role)).collect()
        }
        DocumentValue::Object(object) => {
            let mut parts: Vec<(bool, String, String)> = Vec::new();
            for field in &object.properties {
                let key = normalize_key(field.name());
                let key_role = find_key_role(&key).map(|(role, _)| role);
                let is_progress = matches!(
                    key_role,
                    Some(
                        FieldRole::State
                            | FieldRole::Flag
                            | FieldRole::Started
                            | FieldRole::Evidence
                            | FieldRole::Notes
                    )
                ) || PROGRESS_KEYS.contains(&key.as_str())
                    || ["completedat", "verifiedat", "updatedat", "verified"]
                        .contains(&key.as_str());

                let text = flatten_to_lines(&field.value, role).join("; ");
                if !(text.is_empty() || is_criteria && is_progress) {
                    let is_plain = matches!(
                        key_role,
                        Some(FieldRole::Id | FieldRole::Title | FieldRole::Description)
                    );
                    parts.push((
                        !is_plain,
                        if key_role == Some(FieldRole::Id) { String::new() } else { key },
                        text,
                    ));
                }
            }

            parts.sort();
            let formatted =
                parts.into_iter().map(
                    |(is_labelled, key, text)| {
                        if is_labelled { format!("{key}: {text}") } else { text }
                    },
                );
            Some(formatted.collect::<Vec<_>>().join(" · "))
                .filter(|line| !line.is_empty())
                .into_iter()
                .collect()
        }
        other => {
            // Checkbox state is progress and must not change the criteria.
            let strip_checkbox = |text: &'_ str| {
                ["[x] ", "[X] ", "[ ] ", "- [x] ", "- [ ] "]
                    .iter()
                    .find_map(|checkbox| text.strip_prefix(checkbox))
                    .unwrap_or(text)
                    .to_owned()
            };

            let normalize_whitespace = |text: &str| {
                if role == FieldRole::Verify {
                    text.replace("\r\n", "\n")
                } else {
                    text::collapse_whitespace(text)
                }
            };
            get_scalar_text(other)
                .filter(|text| !text.is_empty())
                .map(|text| normalize_whitespace(&strip_checkbox(text)))
                .into_iter()
                .collect()
        }
    }
}

/// Appends the commands in `value` to `steps`. `declared` is set if its key names it a command.
fn collect_commands(value: &DocumentValue, cwd: &str, declared: bool, steps: &mut Vec<CheckStep>) {
    match value {
        DocumentValue::Text(text) => steps.extend(
            extract_command(&text.value, declared)
                .map(|command| CheckStep { cwd: cwd.to_owned(), ..CheckStep::new(command) }),
        ),
        DocumentValue::Array(array) => array
            .elements
            .iter()
            .for_each(|element| collect_commands(element, cwd, declared, steps)),
        DocumentValue::Object(object) => {
            let cwd = get_property(object, "cwd")
                .and_then(get_scalar_text)
                .map_or_else(|| cwd.to_owned(), |relative_cwd| paths::join(cwd, relative_cwd));
            let nested_values = COMMAND_KEYS
                .iter()
                .chain(&["layers"])
                .filter_map(|key| Some((*key != "layers", get_property(object, key)?)));

            for (declared, value) in nested_values {
                collect_commands(value, &cwd, declared, steps);
            }
        }
        _ => {}
    }
}

struct StateResolver<'a> {
    reader: &'a SchemaReader<'a>,
    legend: &'a [(String, String)],
    unknown_words: BTreeSet<String>,
    conflicting_ids: Vec<String>,
    missing_state_count: usize,
}

impl StateResolver<'_> {
    fn resolve_state(&mut self, item: &FeatureObject, id: &str) -> FeatureState {
        let get_flag =
            |role| item.text(role).and_then(|word| parse_boolean_word(&normalize_key(word)));
        let Some(word) = item.text(FieldRole::State).or(item.text(FieldRole::Flag)) else {
            self.missing_state_count += 1;
            return FeatureState::Unknown;
        };

        let state = match (self.resolve_word(word), parse_boolean_word(&normalize_key(word))) {
            (Some(state), _) => state,
            (None, Some(true)) => FeatureState::Done,
            (None, Some(false)) if get_flag(FieldRole::Started) == Some(true) => {
                FeatureState::Active
            }
            (None, Some(false)) => FeatureState::Todo,
            (None, None) => {
                self.unknown_words.insert(text::truncate_chars(word, 40));
                return FeatureState::Unknown;
            }
        };

        if get_flag(FieldRole::Flag).is_some_and(|passes| passes != (state == FeatureState::Done))
            && state != FeatureState::Dropped
        {
            self.conflicting_ids.push(id.to_owned());
        }
        state
    }

    /// Parses a state `word`. A custom word resolves if the legend maps it to a known word.
    fn resolve_word(&self, word: &str) -> Option<FeatureState> {
        self.reader.parse_state(word).or_else(|| {
            let (_, explanation) = self
                .legend
                .iter()
                .find(|(legend_word, _)| normalize_key(legend_word) == normalize_key(word))?;
            self.reader.parse_state(explanation.split([',', '.', ';', ':', '(']).next()?)
        })
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.unknown_words.is_empty() {
            warnings.push(format!(
                "unknown state words: {}; map them under [list.states] in the config",
                text::join_truncated(&self.unknown_words, 5)
            ));
        }

        if self.missing_state_count > 0 {
            warnings.push(format!(
                "{} without a state; name its key under [list.keys] in the config",
                text::format_count(self.missing_state_count, "feature")
            ));
        }

        if !self.conflicting_ids.is_empty() {
            warnings.push(format!(
                "the state word and the flag disagree, and the word wins: {}",
                text::join_truncated(&self.conflicting_ids, 5)
            ));
        }
        warnings
    }
}

/// Returns the `(word, explanation)` pairs of the states that `document` declares.
pub fn parse_state_legend(document: &ObjectNode) -> Vec<(String, String)> {
    let containers = [
        Some(document),
        get_property(document, "rules").and_then(DocumentValue::as_object),
        get_property(document, "legend").and_then(DocumentValue::as_object),
    ];
    let legends = containers
        .into_iter()
        .flatten()
        .flat_map(|container| LEGEND_KEYS.iter().filter_map(|key| get_property(container, key)));

    legends
        .flat_map(|value| match value {
            DocumentValue::Object(map) => map
                .properties
                .iter()
                .filter_map(|entry| {
                    Some((entry.name().to_owned(), get_scalar_text(&entry.value)?.to_owned()))
                })
                .collect(),
            DocumentValue::Array(words) => words
                .elements
                .iter()
                .filter_map(get_scalar_text)
                .map(|word| (word.to_owned(), String::new()))
                .collect(),
            _ => Vec::new(),
        })
        .collect()
}

fn parse_wip_limit(document: &ObjectNode) -> Option<usize> {
    let get_containers = || {
        [Some(document), get_property(document, "rules").and_then(DocumentValue::as_object)]
            .into_iter()
            .flatten()
    };
    let find_values = |keys: &'static [&str]| {
        get_containers().flat_map(move |container| {
            keys.iter().filter_map(|key| get_scalar_text(get_property(container, key)?))
        })
    };
    find_values(WIP_LIMIT_KEYS)
        .find_map(|limit| limit.parse().ok().filter(|limit| *limit > 0))
        .or_else(|| find_values(SINGLE_ACTIVE_KEYS).any(|flag| flag == "true").then_some(1))
}
