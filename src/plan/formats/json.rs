//! The JSON feature list format, with an inferred schema.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::config::settings::FieldRole;
use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::plan::document::features::{build_feature_list, parse_state_legend};
use crate::plan::document::json::parse_json_document;
use crate::plan::document::schema_inference::{FeatureObject, SchemaReader};
use crate::plan::document::value::{DocumentValue, PropertyNode, get_scalar_text};
use crate::plan::feature::FeatureState;
use crate::plan::format::{
    PlanEdit, PlanFormat, PlanFormatInfo, PlanSource, StateChangeRequest, TextSplice,
};
use crate::plan::synonyms::{
    LIST_FILE_STEMS, READ_ONLY_STATE_WORDS, normalize_key, parse_boolean_word,
};
use crate::plan::task::ParsedPlan;
use crate::quality::metrics::CleanupTask;
use crate::util::code_fence::strip_code_fence;
use crate::util::paths;

/// The JSON feature list format.
pub struct JsonFormat;

/// Returns whether `path` ends in `.json` or `.jsonc`, ignoring case.
pub fn has_json_extension(path: &str) -> bool {
    ["json", "jsonc"].iter().any(|known| paths::extension(path).eq_ignore_ascii_case(known))
}

/// Returns the rank of `path` among the JSON list names, if it is one. A lower rank is preferred.
pub fn rank_list_name(path: &str) -> Option<usize> {
    let (stem, _) = paths::file_name(path).rsplit_once('.').filter(|_| has_json_extension(path))?;
    LIST_FILE_STEMS.iter().position(|known| *known == normalize_key(stem))
}

impl PlanFormat for JsonFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &PlanFormatInfo::JSON
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        rank_list_name(path).map(|_| path.to_owned())
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let decoded = source.read_decoded(SizeLimit::LIST)?;
        let text = strip_code_fence(&decoded.text);
        let fence_error = (text != decoded.text).then(|| {
            ParseError::at_offset("recovered from a code fence around the JSON", &decoded.text, 0)
        });

        let (root, syntax_error) =
            parse_json_document(&text).map_err(|error| match &decoded.parse_error {
                Some(encoding_error) => {
                    ParseError { message: format!("{} ({encoding_error})", error.message), ..error }
                }
                None => error,
            })?;

        let reader = SchemaReader::new(source.schema_overrides);
        let items = reader.find_features(&root).ok_or_else(ParseError::not_a_list)?;
        if let Some(id) = items.iter().find_map(find_duplicate_id_key) {
            let message = "one entry has two ids, as when the braces between two features are lost";
            return Err(ParseError::at_offset(message, &text, id.span().start));
        }

        Ok(ParsedPlan {
            list: build_feature_list(&root, &items, &reader, source.project_directory),
            recovered_error: decoded.parse_error.clone().or(fence_error).or(syntax_error),
            ..ParsedPlan::default()
        })
    }

    fn build_edit(
        &self,
        source: &PlanSource,
        _: &ParsedPlan,
        change: &StateChangeRequest,
    ) -> Result<PlanEdit, ParseError> {
        let decoded = source.read_decoded(SizeLimit::LIST)?;
        let text = strip_code_fence(&decoded.text);
        let root = parse_json_document(&text)?.0;
        let reader = SchemaReader::new(source.schema_overrides);
        let items = reader.find_features(&root).ok_or_else(ParseError::not_a_list)?;

        let editor = JsonFeatureEditor { text: &text, items: &items, item: &items[change.index] };
        let role = if change.target_state == FeatureState::Blocked {
            FieldRole::Blocker
        } else {
            FieldRole::Evidence
        };
        let mut splices = editor.set_state(
            change.target_state,
            &choose_state_word(&root, &items, &reader, change.target_state),
        );
        splices.extend(change.reason.and_then(|reason| editor.record_reason(role, reason)));

        Ok(PlanEdit { splices: Some((source.path().to_owned(), splices)), ..PlanEdit::default() })
    }

    /// Appends a feature that copies the keys, state words and layout of the last feature.
    fn build_task_insertion(
        &self,
        source: &PlanSource,
        id: &str,
        task: &CleanupTask,
    ) -> Result<Option<TextSplice>, ParseError> {
        let decoded = source.read_decoded(SizeLimit::LIST)?;
        let text = strip_code_fence(&decoded.text);
        let root = parse_json_document(&text)?.0;
        let reader = SchemaReader::new(source.schema_overrides);
        let items = reader.find_features(&root).ok_or_else(ParseError::not_a_list)?;
        let Some(last) = items.last() else { return Ok(None) };

        let todo_word = choose_state_word(&root, &items, &reader, FeatureState::Todo);
        let has_title = last.field(FieldRole::Title).is_some();
        let span = last.object.span.clone();
        let format_field = |role: FieldRole| {
            let template = last.field(role)?;
            let value = match role {
                FieldRole::Id if template.value.is_text() => quote_json_string(id),
                FieldRole::Id => id.to_owned(),
                FieldRole::Description if has_title => quote_json_string(&task.description),
                FieldRole::Title | FieldRole::Description => quote_json_string(&task.title),
                FieldRole::Steps if template.value.as_array().is_some() => {
                    format!("[{}]", quote_json_string(&task.description))
                }
                FieldRole::State | FieldRole::Flag => {
                    format_todo_value(template, &text, &todo_word)?
                }
                _ => return None,
            };
            Some(format!("{}: {value}", quote_json_string(template.name())))
        };

        let roles = [
            FieldRole::Id,
            FieldRole::Title,
            FieldRole::Description,
            FieldRole::Steps,
            FieldRole::State,
            FieldRole::Flag,
        ];
        let fields: Vec<String> = roles.into_iter().filter_map(format_field).collect();
        let body = &text[span.start + 1..span.end - 1];
        let leading_space = &body[..body.len() - body.trim_start().len()];
        let trailing_space = &body[body.trim_end().len()..];
        let entry = format!(
            "{{{leading_space}{}{trailing_space}}}",
            fields.join(&format!(",{leading_space}"))
        );

        Ok(Some(JsonFeatureEditor { text: &text, items: &items, item: last }.append_entry(
            Some(span.clone()),
            span,
            &entry,
        )))
    }
}

/// Returns the JSON value for the todo state, in the style of the `template` property in `text`.
fn format_todo_value(template: &PropertyNode, text: &str, todo_word: &str) -> Option<String> {
    if let Some((_, false_value)) = build_flag_splice(template, false) {
        return Some(false_value);
    }
    let is_flag = parse_boolean_word(&normalize_key(get_scalar_text(&template.value)?)).is_some();
    Some(if is_flag {
        text[template.value.span()].to_owned()
    } else {
        quote_json_string(todo_word)
    })
}

/// Returns the id property if `item` has two different ids, as a missing `},{` causes.
fn find_duplicate_id_key<'a>(item: &FeatureObject<'a>) -> Option<&'a PropertyNode<'a>> {
    let id = item.field(FieldRole::Id)?;
    let is_conflicting_id = |other: &PropertyNode| {
        other.name() == id.name() && get_scalar_text(&other.value) != get_scalar_text(&id.value)
    };
    item.object.properties.iter().any(is_conflicting_id).then_some(id)
}

/// Returns the list's most frequent word for `target_state`, else its legend's, else a default.
fn choose_state_word(
    root: &DocumentValue,
    items: &[FeatureObject],
    reader: &SchemaReader,
    target_state: FeatureState,
) -> String {
    let is_usable = |word: &str| {
        reader.parse_state(word) == Some(target_state)
            && !READ_ONLY_STATE_WORDS.contains(&normalize_key(word).as_str())
    };
    let mut use_counts: BTreeMap<&str, usize> = BTreeMap::new();
    for word in
        items.iter().filter_map(|item| item.text(FieldRole::State)).filter(|word| is_usable(word))
    {
        *use_counts.entry(word).or_default() += 1;
    }

    let most_used =
        use_counts.into_iter().max_by_key(|(_, count)| *count).map(|(word, _)| word.to_owned());
    let find_legend_word = || {
        let legend = root.as_object().map(parse_state_legend)?;
        legend.into_iter().map(|(word, _)| word).find(|word| is_usable(word))
    };
    let default_word =
        if target_state == FeatureState::Active { "in_progress" } else { target_state.into_str() };
    most_used.or_else(find_legend_word).unwrap_or_else(|| default_word.to_owned())
}

struct JsonFeatureEditor<'a> {
    text: &'a str,
    items: &'a [FeatureObject<'a>],
    item: &'a FeatureObject<'a>,
}

impl JsonFeatureEditor<'_> {
    fn set_state(&self, target_state: FeatureState, word: &str) -> Vec<TextSplice> {
        let mut splices = Vec::new();
        let state = self.item.scalar_field(FieldRole::State);
        let flag = self.item.scalar_field(FieldRole::Flag);

        for field in [state, flag].into_iter().flatten() {
            let is_flag = get_scalar_text(&field.value)
                .is_some_and(|text| parse_boolean_word(&normalize_key(text)).is_some());
            let is_primary = state.is_none_or(|state| std::ptr::eq(state, field));
            if is_flag {
                splices.extend(build_flag_splice(field, target_state == FeatureState::Done));
            } else if is_primary {
                splices.push((field.value.span(), quote_json_string(word)));
            }
        }

        if let Some(started) = self
            .item
            .scalar_field(FieldRole::Started)
            .filter(|_| target_state != FeatureState::Blocked)
        {
            let while_active_only = normalize_key(started.name()) == "inprogress";
            splices.extend(build_flag_splice(
                started,
                target_state == FeatureState::Active
                    || target_state == FeatureState::Done && !while_active_only,
            ));
        }

        if state.or(flag).is_none() {
            let find_sibling_field =
                |role| self.items.iter().find_map(|item| item.scalar_field(role));
            splices.extend(
                match (find_sibling_field(FieldRole::State), find_sibling_field(FieldRole::Flag)) {
                    (None, Some(flag)) => self.set_field(
                        FieldRole::Flag,
                        flag.name(),
                        (target_state == FeatureState::Done).to_string(),
                    ),
                    (state, _) => self.set_field(
                        FieldRole::State,
                        state.map_or("status", |state| state.name()),
                        quote_json_string(word),
                    ),
                },
            );
        }

        splices
    }

    /// Adds `reason` to the feature's field for `role`, preserving the field's JSON type.
    fn record_reason(&self, role: FieldRole, reason: &str) -> Option<TextSplice> {
        let Some(field) = self.item.field(role) else {
            let sibling = self.items.iter().find_map(|item| item.field(role))?;
            let value = if sibling.value.as_array().is_some() {
                format!("[{}]", quote_json_string(reason))
            } else {
                quote_json_string(reason)
            };
            return self.set_field(role, sibling.name(), value);
        };

        let range = field.value.span();
        match &field.value {
            DocumentValue::Text(old)
                if role == FieldRole::Evidence
                    && !old.value.trim().is_empty()
                    && self.text[range.clone()].ends_with('"') =>
            {
                let suffix = quote_json_string(&format!("; {reason}"));
                Some((range.end - 1..range.end - 1, suffix[1..suffix.len() - 1].to_owned()))
            }
            DocumentValue::Array(array) => Some(self.append_entry(
                array.elements.last().map(DocumentValue::span),
                range,
                &quote_json_string(reason),
            )),
            DocumentValue::Object(object) => {
                Some(match object.properties.iter().find(|entry| entry.name() == "countersign") {
                    Some(existing) => (existing.value.span(), quote_json_string(reason)),
                    None => self.append_entry(
                        object.properties.last().map(PropertyNode::span),
                        range,
                        &format!("\"countersign\": {}", quote_json_string(reason)),
                    ),
                })
            }
            _ => Some((range, quote_json_string(reason))),
        }
    }

    /// Replaces the value of the field for `role`, or adds the field as `key` if it is missing.
    fn set_field(&self, role: FieldRole, key: &str, value: String) -> Option<TextSplice> {
        if let Some(empty) = self.item.field(role) {
            return Some((empty.value.span(), value));
        }

        let last = self.item.object.properties.last()?;
        let colon = &self.text[last.key.span.end..last.value.span().start];
        let colon = if colon.trim() == ":" { colon } else { ": " };
        Some(self.append_entry(
            Some(last.span()),
            self.item.object.span.clone(),
            &format!("{}{colon}{value}", quote_json_string(key)),
        ))
    }

    /// Returns a splice that appends `entry` to `container`, indented like the `last` entry.
    fn append_entry(
        &self,
        last: Option<Range<usize>>,
        container: Range<usize>,
        entry: &str,
    ) -> TextSplice {
        let Some(last) = last else {
            return (container.start + 1..container.start + 1, entry.to_owned());
        };
        let before = &self.text[..last.start];
        let indentation = &before[before.trim_end().len()..];
        (last.end..last.end, format!(",{indentation}{entry}"))
    }
}

/// Sets the flag `field` to `value` in its existing style: `true`, `"true"`, `"yes"` or `1`.
fn build_flag_splice(field: &PropertyNode, value: bool) -> Option<TextSplice> {
    let old = normalize_key(get_scalar_text(&field.value)?);
    let pair = [["false", "true"], ["no", "yes"], ["0", "1"]]
        .into_iter()
        .find(|pair| pair.contains(&old.as_str()))?;
    let new = pair[usize::from(value)];
    (new != old).then(|| {
        (
            field.value.span(),
            if field.value.is_text() { quote_json_string(new) } else { new.to_owned() },
        )
    })
}

fn quote_json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
