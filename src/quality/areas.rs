//! Maps files to areas of the code.

use std::collections::HashMap;

use super::metrics::QualityInputs;
use crate::util::paths;
use crate::util::time::UnixMillis;
use crate::util::words::{is_in_word_list, split_name_words};

/// Directories whose children are the areas.
const CONTAINER_DIRECTORIES: &str =
    "src lib app apps packages crates internal pkg cmd services modules";

/// A finding or a stamp, attributed to an area.
pub struct AreaEvent {
    pub timestamp: UnixMillis,
    pub area: String,
    pub kind: &'static str,
    pub path: String,
}

/// Resolves paths to areas.
pub struct AreaIndex {
    /// The area of the production file with each stem; `None` if several areas have one.
    by_stem: HashMap<String, Option<String>>,
}

impl AreaIndex {
    /// Indexes the current production files in `inputs`.
    pub fn from_inputs(inputs: &QualityInputs) -> Self {
        let mut by_stem = HashMap::new();
        let current_paths =
            inputs.metrics_history.last().into_iter().flat_map(|(_, metrics)| metrics.keys());

        for path in current_paths.filter(|path| !paths::is_test_file(path)) {
            let path_area = Some(derive_area_from_directory(path));
            let known = by_stem.entry(normalize_file_stem(path)).or_insert(path_area.clone());
            known.take_if(|area| path_area.as_ref() != Some(area));
        }
        Self { by_stem }
    }

    /// Returns the area of `path`. `tests/test_cart.py` is in the area of `cart.py`.
    pub fn resolve_area(&self, path: &str) -> String {
        let tested = paths::is_test_file(path)
            .then(|| self.by_stem.get(&normalize_file_stem(path))?.clone());
        tested.flatten().unwrap_or_else(|| derive_area_from_directory(path))
    }
}

fn derive_area_from_directory(path: &str) -> String {
    let directories: Vec<&str> =
        paths::parent(path).split('/').filter(|name| !name.is_empty()).collect();
    match directories[..] {
        [] => "the top folder".to_owned(),
        [first, second, ..] if is_in_word_list(first, CONTAINER_DIRECTORIES) => {
            format!("{first}/{second}")
        }
        [first, ..] => first.to_owned(),
    }
}

fn normalize_file_stem(path: &str) -> String {
    let name = paths::file_name(path).split('.').next().unwrap_or_default();
    let words = split_name_words(name).map(|word| word.text);
    words.filter(|word| !is_in_word_list(word, "test tests spec")).collect()
}
