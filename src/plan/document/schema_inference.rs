//! Infers where the features are in a parsed document and which role each of their keys has.

use std::cell::RefCell;
use std::collections::HashMap;

use super::value::{DocumentValue, ObjectNode, PropertyNode, get_scalar_text};
use crate::config::settings::{FieldRole, ListSchemaOverrides};
use crate::plan::feature::FeatureState;
use crate::plan::synonyms::{
    CONTAINER_KEYS, FLAG_OR_COLUMN_KEYS, GROUP_KEYS, NON_FEATURE_KEYS, SUBTASK_KEYS, find_key_role,
    normalize_key, parse_state_word,
};

/// The object that describes one feature, with its properties sorted by role.
pub struct FeatureObject<'a> {
    pub object: &'a ObjectNode<'a>,
    /// The object's key if its container is a map.
    pub key: Option<&'a str>,
    pub group: Option<&'a str>,
    fields: Vec<(FieldRole, usize, &'a PropertyNode<'a>)>,
}

impl<'a> FeatureObject<'a> {
    /// Returns the properties that have `role`, in order of precedence.
    pub fn fields_with_role(&self, role: FieldRole) -> impl Iterator<Item = &'a PropertyNode<'a>> {
        self.fields.iter().filter(move |field| field.0 == role).map(|field| field.2)
    }

    /// Returns the highest-precedence property that has `role`.
    pub fn field(&self, role: FieldRole) -> Option<&'a PropertyNode<'a>> {
        self.fields_with_role(role).next()
    }

    /// Returns the first property with `role` whose value is a non-empty scalar.
    pub fn scalar_field(&self, role: FieldRole) -> Option<&'a PropertyNode<'a>> {
        self.fields_with_role(role)
            .find(|property| get_scalar_text(&property.value).is_some_and(|text| !text.is_empty()))
    }

    /// Returns the text of [`Self::scalar_field`] for `role`.
    pub fn text(&self, role: FieldRole) -> Option<&'a str> {
        get_scalar_text(&self.scalar_field(role)?.value)
    }

    /// Returns the properties whose key has no role.
    pub fn unrecognized_fields(&self) -> impl Iterator<Item = &'a PropertyNode<'a>> {
        let has_role = |property| self.fields.iter().any(|field| std::ptr::eq(field.2, property));
        self.object.properties.iter().filter(move |property| !has_role(*property))
    }

    /// Returns whether the object has a state word or a completion flag.
    pub fn has_state(&self) -> bool {
        self.text(FieldRole::State).or(self.text(FieldRole::Flag)).is_some()
    }

    fn has_any_role(&self, roles: &[FieldRole]) -> bool {
        self.fields.iter().any(|field| roles.contains(&field.0))
    }
}

/// Infers a document's schema, applying the configured overrides.
pub struct SchemaReader<'d> {
    schema_overrides: &'d ListSchemaOverrides,
    /// Caches key roles, since a list repeats the same few keys thousands of times.
    role_cache: RefCell<HashMap<String, Option<(FieldRole, usize)>>>,
}

impl<'d> SchemaReader<'d> {
    /// Creates a reader that prefers `schema_overrides` to the built-in vocabulary.
    pub fn new(schema_overrides: &'d ListSchemaOverrides) -> Self {
        Self { schema_overrides, role_cache: RefCell::default() }
    }

    /// Returns the feature objects in `root`, or `None` if it is not a feature list.
    pub fn find_features<'a>(&self, root: &'a DocumentValue<'a>) -> Option<Vec<FeatureObject<'a>>> {
        let items = match root {
            DocumentValue::Array(array) if array.elements.is_empty() => return Some(Vec::new()),
            DocumentValue::Array(_) => self.expand_entries(root, None, false),
            DocumentValue::Object(object) => self
                .find_contained_features(object, None)
                .or_else(|| self.infer_features_by_state(root))?,
            _ => return None,
        };
        let is_empty_list = items.is_empty() && root.as_object().is_some_and(has_empty_container);
        (is_empty_list || self.are_features(&items)).then_some(items)
    }

    /// Describes the unfinished work in `root` that is not in `items`, so that it can be reported.
    pub fn find_uncounted_work<'a>(
        &self,
        root: &'a DocumentValue<'a>,
        items: &[FeatureObject<'a>],
    ) -> Vec<String> {
        let parsed_offsets: std::collections::HashSet<usize> =
            items.iter().map(|item| item.object.span.start).collect();

        let is_open = |item: &FeatureObject| {
            item.text(FieldRole::Flag) == Some("false")
                || item
                    .text(FieldRole::State)
                    .and_then(|word| self.parse_state(word))
                    .is_some_and(|state| !state.is_closed())
        };

        let is_uncounted = |item: &FeatureObject| {
            is_open(item) && !parsed_offsets.contains(&item.object.span.start)
        };
        // Sibling arrays of the one that was parsed.
        let siblings =
            root.as_object().into_iter().flat_map(|document| &document.properties).filter(
                |entry| {
                    entry.value.as_array().is_some()
                        && !is_non_feature_key(&normalize_key(entry.name()))
                },
            );

        let has_uncounted_entry = |entry: &&'a PropertyNode<'a>| {
            let is_group = GROUP_KEYS.contains(&normalize_key(entry.name()).as_str());
            self.expand_entries(&entry.value, None, is_group).iter().any(is_uncounted)
        };
        let mut uncounted: Vec<String> = siblings
            .filter(has_uncounted_entry)
            .map(|entry| format!("`{}`", entry.name()))
            .collect();
        // Open subtasks of a feature that is marked done.
        let is_done = |item: &FeatureObject| item.has_state() && !is_open(item);

        let has_open_subtask = |item: &&FeatureObject<'a>| {
            let containers = SUBTASK_KEYS.iter().filter_map(|key| get_property(item.object, key));
            let subtasks = containers.flat_map(|value| self.collect_entries(value, None));
            let nested = self.find_contained_features(item.object, None).into_iter().flatten();
            nested.chain(subtasks).any(|subtask| is_open(&subtask))
        };

        let parents = items.iter().filter(|item| is_done(item)).filter(has_open_subtask);
        uncounted.extend(
            parents
                .filter_map(|item| item.text(FieldRole::Id).or(item.text(FieldRole::Title)))
                .map(str::to_owned),
        );

        // Bare strings among the features.
        let container = root
            .as_object()
            .and_then(|document| CONTAINER_KEYS.iter().find_map(|key| get_property(document, key)))
            .unwrap_or(root);

        uncounted.extend(
            container
                .as_array()
                .filter(|array| array.elements.iter().any(|entry| entry.is_text()))
                .map(|_| "entries that are only text".to_owned()),
        );
        uncounted
    }

    /// Parses a state `word`, preferring the configured mapping to the built-in vocabulary.
    pub fn parse_state(&self, word: &str) -> Option<FeatureState> {
        let word = normalize_key(word);
        let mapped = self
            .schema_overrides
            .states
            .iter()
            .find(|(custom_word, _)| normalize_key(custom_word) == word);
        mapped.map(|(_, state)| *state).or_else(|| parse_state_word(&word))
    }

    /// Returns the features that `object` contains under a known key, directly or in groups.
    fn find_contained_features<'a>(
        &self,
        object: &'a ObjectNode<'a>,
        group: Option<&'a str>,
    ) -> Option<Vec<FeatureObject<'a>>> {
        let get_values =
            |keys: &'static [&str]| keys.iter().filter_map(|key| get_property(object, key));
        let mut direct: Vec<Vec<FeatureObject>> = get_values(CONTAINER_KEYS)
            .map(|value| self.expand_entries(value, group, false))
            .collect();
        direct.retain(|items| !items.is_empty());

        let grouped: Vec<FeatureObject> =
            get_values(GROUP_KEYS).flat_map(|value| self.expand_groups(value)).collect();
        let mut candidates = direct
            .into_iter()
            .chain([grouped])
            .filter(|items| !items.is_empty())
            .collect::<Vec<_>>();
        let stateful_index =
            candidates.iter().position(|items| items.iter().any(FeatureObject::has_state));
        if !candidates.is_empty() {
            return Some(candidates.swap_remove(stateful_index.unwrap_or(0)));
        }

        has_empty_container(object).then(Vec::new)
    }

    fn expand_groups<'a>(&self, value: &'a DocumentValue<'a>) -> Vec<FeatureObject<'a>> {
        let lists = value
            .as_object()
            .into_iter()
            .flat_map(|map| &map.properties)
            .filter(|entry| entry.value.as_array().is_some());
        let keyed =
            lists.flat_map(|entry| self.expand_entries(&entry.value, Some(entry.name()), false));
        keyed.chain(self.expand_entries(value, None, true)).collect()
    }

    /// Returns the entries of an array or map, replacing each group by the features it contains.
    fn expand_entries<'a>(
        &self,
        value: &'a DocumentValue<'a>,
        group: Option<&'a str>,
        only_groups: bool,
    ) -> Vec<FeatureObject<'a>> {
        let mut items = Vec::new();
        if let Some(map) = value.as_object().filter(|_| !only_groups) {
            let by_category =
                map.properties.iter().filter(|entry| entry.value.as_array().is_some());
            items
                .extend(by_category.flat_map(|entry| {
                    self.expand_entries(&entry.value, Some(entry.name()), false)
                }));
        }

        for item in self.collect_entries(value, group) {
            let contains_features =
                CONTAINER_KEYS[..4].iter().any(|key| get_property(item.object, key).is_some());
            let is_phase = group.is_none()
                && item.field(FieldRole::State).is_some()
                && item
                    .text(FieldRole::Title)
                    .or(item.text(FieldRole::Id))
                    .map(normalize_key)
                    .is_some_and(|name| {
                        GROUP_KEYS.iter().any(|word| name.starts_with(word.trim_end_matches('s')))
                    });

            let may_be_group = only_groups
                || is_phase
                || contains_features && item.field(FieldRole::Flag).is_none()
                || !item.has_state();

            let name =
                item.text(FieldRole::Title).or(item.text(FieldRole::Id)).or(item.key).or(group);
            match may_be_group.then(|| self.find_contained_features(item.object, name)).flatten() {
                Some(nested) if only_groups || nested.iter().any(FeatureObject::has_state) => {
                    items.extend(nested)
                }
                Some(nested) if contains_features && !item.has_state() => items.extend(nested),
                _ if only_groups => {}
                _ => items.push(item),
            }
        }

        items
    }

    /// Finds features under unknown keys by their states. Handles sibling arrays, a map, or a
    /// wrapper object around a list.
    fn infer_features_by_state<'a>(
        &self,
        value: &'a DocumentValue<'a>,
    ) -> Option<Vec<FeatureObject<'a>>> {
        let is_known = |item: &FeatureObject| {
            item.text(FieldRole::Flag).is_some()
                || item.text(FieldRole::State).is_some_and(|word| self.parse_state(word).is_some())
        };
        let are_mostly_known = |items: &[FeatureObject]| {
            items.iter().filter(|item| is_known(item)).count() * 2 > items.len()
        };
        let entries = self.collect_entries(value, None);
        let is_described =
            |item: &FeatureObject| item.has_any_role(&[FieldRole::Title, FieldRole::Description]);
        if are_mostly_known(&entries)
            && entries.iter().filter(|item| is_known(item)).all(is_described)
            && !entries.iter().any(|item| self.find_contained_features(item.object, None).is_some())
        {
            return Some(entries.into_iter().filter(FeatureObject::has_state).collect());
        }

        let mut items = Vec::new();
        for entry in &value.as_object()?.properties {
            let name = entry.name();
            let key = normalize_key(entry.name());
            if is_non_feature_key(&key) {
                continue;
            }

            let candidates = match &entry.value {
                DocumentValue::Object(nested) => self
                    .find_contained_features(nested, Some(name))
                    .unwrap_or_else(|| self.collect_entries(&entry.value, Some(name))),
                other => self.expand_entries(other, Some(name), false),
            };
            if are_mostly_known(&candidates) {
                items.extend(candidates);
            }
        }

        (!items.is_empty()).then_some(items)
    }

    fn are_features(&self, items: &[FeatureObject]) -> bool {
        items.iter().filter(|item| is_feature(item)).count() * 2 >= items.len().max(1)
    }

    fn collect_entries<'a>(
        &self,
        value: &'a DocumentValue<'a>,
        group: Option<&'a str>,
    ) -> Vec<FeatureObject<'a>> {
        let classify_entry = |key, value: &'a DocumentValue<'a>| {
            Some(self.classify_fields(value.as_object()?, key, group))
        };
        match value {
            DocumentValue::Array(array) => {
                array.elements.iter().filter_map(|value| classify_entry(None, value)).collect()
            }
            DocumentValue::Object(map) => {
                let entries =
                    map.properties.iter().filter(|entry| !entry.name().starts_with(['_', '$']));
                entries
                    .filter_map(|entry| classify_entry(Some(entry.name()), &entry.value))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn classify_fields<'a>(
        &self,
        object: &'a ObjectNode<'a>,
        key: Option<&'a str>,
        group: Option<&'a str>,
    ) -> FeatureObject<'a> {
        // Reversed so that the last duplicate key wins, as in other JSON parsers.
        let known = object.properties.iter().rev().filter_map(|property| {
            self.resolve_role(property.name()).map(|(role, rank)| (role, rank, property))
        });
        let mut fields: Vec<_> = known.collect();
        fields.sort_by_key(|field| (field.0, field.1));
        fields.dedup_by_key(|field| (field.0, field.1));
        FeatureObject { object, key, group, fields }
    }

    /// Returns the role of `key` and its rank among the keys of that role. A lower rank wins.
    pub fn resolve_role(&self, key: &str) -> Option<(FieldRole, usize)> {
        if let Some(role) = self.role_cache.borrow().get(key) {
            return *role;
        }
        let word = normalize_key(key);
        let mapped = self
            .schema_overrides
            .keys
            .iter()
            .find(|(_, custom_key)| normalize_key(custom_key) == word);
        let role = mapped.map(|(role, _)| (*role, 0)).or_else(|| find_key_role(&word));
        self.role_cache.borrow_mut().insert(key.to_owned(), role);
        role
    }
}

fn is_feature(item: &FeatureObject) -> bool {
    let has_flag_or_column_key = || {
        item.object
            .properties
            .iter()
            .any(|property| FLAG_OR_COLUMN_KEYS.contains(&normalize_key(property.name()).as_str()))
    };

    let is_named = item.key.is_some()
        || item.has_any_role(&[FieldRole::Id, FieldRole::Title, FieldRole::Description]);
    let is_work = item.has_any_role(&[
        FieldRole::Steps,
        FieldRole::Verify,
        FieldRole::Priority,
        FieldRole::Depends,
    ]) || item.has_any_role(&[FieldRole::Id])
        && item.has_any_role(&[FieldRole::Title, FieldRole::Description]);
    is_named
        && (item.text(FieldRole::Flag).is_some()
            || (item.has_state() || is_work) && !has_flag_or_column_key()
            || item.has_state() && item.has_any_role(&[FieldRole::Steps, FieldRole::Verify]))
}

/// Returns the non-empty scalar texts under `key`, whose value is a scalar or an array.
pub fn get_property_texts<'a>(object: &'a ObjectNode<'a>, key: &str) -> Vec<&'a str> {
    let values = match get_property(object, key) {
        Some(DocumentValue::Array(array)) => &array.elements[..],
        Some(value) => std::slice::from_ref(value),
        None => &[],
    };
    values.iter().filter_map(get_scalar_text).filter(|text| !text.is_empty()).collect()
}

/// Returns the value of the normalized `key`, ignoring case and punctuation in property names.
pub fn get_property<'a>(object: &'a ObjectNode<'a>, key: &str) -> Option<&'a DocumentValue<'a>> {
    let matches_key = |name: &str| {
        name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).eq(key.chars())
    };
    object
        .properties
        .iter()
        .rev()
        .find(|property| matches_key(property.name()))
        .map(|property| &property.value)
}

fn has_empty_container(object: &ObjectNode) -> bool {
    let is_empty = |value: &DocumentValue| {
        value.as_array().is_some_and(|array| {
            array.elements.iter().all(|entry| matches!(entry, DocumentValue::Null(_)))
        })
    };
    CONTAINER_KEYS[..4].iter().filter_map(|key| get_property(object, key)).any(is_empty)
}

fn is_non_feature_key(key: &str) -> bool {
    NON_FEATURE_KEYS.iter().any(|word| key.trim_end_matches('s').ends_with(word))
        || ["history", "sessions", "steps"].contains(&key)
}
