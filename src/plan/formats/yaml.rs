//! The YAML feature or task list format, with an inferred schema.

use crate::config::settings::{FieldRole, ListSchemaOverrides};
use crate::error::{ParseError, ParseErrorKind};
use crate::fs::SizeLimit;
use crate::plan::document::features::build_feature_list;
use crate::plan::document::schema_inference::{FeatureObject, SchemaReader};
use crate::plan::document::value::{
    ArrayNode, DocumentValue, ObjectNode, PropertyNode, ScalarNode, find_unquoted_span,
};
use crate::plan::document::yaml::parse_yaml_document;
use crate::plan::feature::FeatureState;
use crate::plan::format::{
    PlanEdit, PlanFormat, PlanFormatInfo, PlanSource, StateChangeRequest, build_state_edit,
};
use crate::plan::synonyms::{
    LIST_FILE_STEMS, TRACKER_STATE_WORDS, find_key_role, normalize_key, parse_boolean_word,
    parse_tracker_state,
};
use crate::plan::task::{
    ParsedPlan, StateSpan, check_task_count, rank_state_words, resolve_task_state,
};
use crate::util::{paths, text};

const FORMAT_INFO: PlanFormatInfo =
    PlanFormatInfo { name: "yaml", tool_name: "a YAML list", ..PlanFormatInfo::JSON };

const DEFAULT_STATE_WORDS: &[(FeatureState, &str)] = &[
    (FeatureState::Todo, "todo"),
    (FeatureState::Active, "in-progress"),
    (FeatureState::Blocked, "blocked"),
    (FeatureState::Done, "done"),
];

/// The YAML list format.
pub struct YamlFormat;

impl PlanFormat for YamlFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        let stem = paths::file_name(path).strip_suffix("ml")?;
        let stem = normalize_key(stem.strip_suffix(".ya").or(stem.strip_suffix(".y"))?);

        let is_named = LIST_FILE_STEMS.iter().chain(&["tasks", "todo"]).any(|name| *name == stem);
        (is_named && !path.contains(".github/")).then(|| path.to_owned())
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let decoded = source.read_decoded(SizeLimit::LIST)?;
        let text = &decoded.text;
        let schema_overrides = add_tracker_states(source.schema_overrides);
        let root = parse_yaml_document(text).map_err(|error| {
            let is_plan = has_state_fields(text) || error.kind == ParseErrorKind::LimitExceeded;
            if is_plan { error } else { ParseError { kind: ParseErrorKind::WrongFormat, ..error } }
        })?;

        let (root, skipped_keys) = flatten_state_groups(root, &schema_overrides);
        let reader = SchemaReader::new(&schema_overrides);
        let items = reader.find_features(&root).ok_or_else(ParseError::not_a_list)?;
        check_task_count(items.len())?;

        // Most files with these names contain feature flags or pipeline steps.
        let mut list = build_feature_list(&root, &items, &reader, source.project_directory);
        if list.filter_by_state(FeatureState::Unknown).count() * 2 > items.len() {
            return Err(ParseError::wrong_format("most of its entries have no known state"));
        }
        list.has_boolean_states &= items.iter().all(|item| find_state_field(item).is_some());
        if !skipped_keys.is_empty() {
            list.warnings.push(format!(
                "the entries under {} are not counted; give each a list, and a state under \
                 [list.states] in the config",
                text::join_truncated(skipped_keys, 5)
            ));
        }

        let find_state_span = |item: &FeatureObject| {
            let span = find_unquoted_span(&find_state_field(item)?.value, text)?;
            Some(StateSpan { path: source.path().to_owned(), span })
        };
        let used_words = list.iter().zip(&items).filter_map(|(feature, item)| {
            Some((feature.state, item.text(FieldRole::State).or(item.text(FieldRole::Flag))?))
        });
        let state_words = match list.has_boolean_states {
            true => {
                choose_boolean_words(used_words.map(|(_, word)| word).next().unwrap_or_default())
            }
            false => rank_state_words(
                used_words.filter(|(_, word)| !is_boolean_word(word)),
                DEFAULT_STATE_WORDS,
            ),
        };

        let state_spans = items.iter().map(find_state_span).collect();
        Ok(ParsedPlan {
            state_spans,
            state_words,
            list,
            recovered_error: decoded.parse_error.clone(),
        })
    }

    fn build_edit(
        &self,
        source: &PlanSource,
        parsed_plan: &ParsedPlan,
        change: &StateChangeRequest,
    ) -> Result<PlanEdit, ParseError> {
        if parsed_plan.state_spans[change.index].is_some() {
            return build_state_edit(parsed_plan, change);
        }

        let id = &parsed_plan.list.features[change.index].id;
        let follow_up =
            format!("{id} has no mark to set: mark it done in {} yourself.", source.path());
        let follow_up = (change.target_state == FeatureState::Done).then_some(follow_up);
        Ok(PlanEdit { splices: None, needs_local_state: true, follow_up })
    }
}

fn find_state_field<'a>(item: &FeatureObject<'a>) -> Option<&'a PropertyNode<'a>> {
    item.scalar_field(FieldRole::State).or(item.scalar_field(FieldRole::Flag))
}

fn is_boolean_word(word: &str) -> bool {
    parse_boolean_word(&normalize_key(word)).is_some()
}

fn choose_boolean_words(example: &str) -> Vec<(FeatureState, String)> {
    let pairs = [["no", "yes"], ["0", "1"], ["False", "True"]];
    let [no, yes] =
        pairs.into_iter().find(|pair| pair.contains(&example)).unwrap_or(["false", "true"]);
    vec![(FeatureState::Todo, no.to_owned()), (FeatureState::Done, yes.to_owned())]
}

fn add_tracker_states(overrides: &ListSchemaOverrides) -> ListSchemaOverrides {
    let mut overrides = overrides.clone();
    for (word, state) in TRACKER_STATE_WORDS {
        if overrides.states.keys().all(|custom_word| normalize_key(custom_word) != *word) {
            overrides.states.insert((*word).to_owned(), *state);
        }
    }
    overrides
}

/// Distinguishes a corrupt plan from a deployment template, which is also invalid YAML.
fn has_state_fields(text: &str) -> bool {
    let is_state = |(key, word): (&str, &str)| {
        let word = normalize_key(word);
        match find_key_role(&normalize_key(key)) {
            Some((FieldRole::State, _)) => parse_tracker_state(&word).is_some(),
            Some((FieldRole::Flag, _)) => parse_boolean_word(&word).is_some(),
            _ => false,
        }
    };
    text.lines().filter_map(|line| line.split_once(':')).any(is_state)
}

/// Flattens entries grouped under state keys such as `todo` and `done`, giving each its state.
/// Also returns the sibling keys whose entries could not be included.
fn flatten_state_groups<'t>(
    root: DocumentValue<'t>,
    schema_overrides: &ListSchemaOverrides,
) -> (DocumentValue<'t>, Vec<String>) {
    let parse_group_state = |key: &str| {
        let words =
            [key, key.trim_end_matches('s')].map(|word| resolve_task_state(word, schema_overrides));
        words.into_iter().find(|state| *state != FeatureState::Unknown)
    };
    let list_entries = || root.as_object().into_iter().flat_map(|document| &document.properties);
    let groups: Vec<_> = list_entries()
        .filter_map(|entry| Some((parse_group_state(entry.name())?, &entry.value)))
        .collect();
    if groups.len() < 2 || groups.iter().all(|(_, group)| group.as_array().is_none()) {
        return (root, Vec::new());
    }

    let is_skipped = |entry: &&PropertyNode| match (&entry.value, parse_group_state(entry.name())) {
        (DocumentValue::Array(array), None) => {
            !array.elements.is_empty() && find_key_role(&normalize_key(entry.name())).is_none()
        }
        (DocumentValue::Object(map), Some(_)) => !map.properties.is_empty(),
        _ => false,
    };
    let skipped_keys =
        list_entries().filter(is_skipped).map(|entry| format!("`{}`", entry.name())).collect();

    let build_scalar = |text: &'static str| ScalarNode { value: text.into(), span: 0..0 };
    let mut elements = Vec::new();
    for (state, group) in groups {
        for entry in group.as_array().into_iter().flat_map(|array| &array.elements) {
            let status = DocumentValue::Text(build_scalar(state.into_str()));
            let mut properties = vec![PropertyNode { key: build_scalar("state"), value: status }];
            match entry {
                DocumentValue::Object(object) => properties.extend(object.properties.clone()),
                title => properties
                    .push(PropertyNode { key: build_scalar("title"), value: title.clone() }),
            }
            elements.push(DocumentValue::Object(ObjectNode { properties, span: entry.span() }));
        }
    }
    (DocumentValue::Array(ArrayNode { elements, span: root.span() }), skipped_keys)
}
