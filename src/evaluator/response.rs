//! Validates an evaluator's response: matches its items to the criteria and verifies its quotes.

use serde_json::Value;

use super::evaluation::{CriterionResult, CriterionVerdict};
use crate::util::text;

/// The maximum number of retained items that match no criterion.
const MAX_EXTRA_ITEMS: usize = 50;

/// A shorter quote would match almost any file.
const MIN_QUOTE_BYTES: usize = 4;

/// A criterion that the response must address.
pub struct Criterion {
    /// The id of its feature, if several features are evaluated together.
    pub feature_id: String,
    pub text: String,
}

impl Criterion {
    /// Returns the text, prefixed with the feature id if there is one.
    pub fn to_line(&self) -> String {
        format!("{} {}", self.feature_id, self.text).trim_start().to_owned()
    }
}

/// An unvalidated response item. A field of the wrong type reads as empty.
pub struct ResponseItem<'a>(pub &'a Value);

impl ResponseItem<'_> {
    fn get_text(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap_or_default().trim()
    }
}

/// The texts against which quotes are verified.
pub struct QuoteSource<'a> {
    /// Returns the text of a path, or `None` if the evaluator received no such file.
    pub read_text: &'a dyn Fn(&str) -> Option<String>,
    /// Whether `met` needs a quote.
    pub is_quote_required: bool,
}

/// Returns one result for each of `criteria` in order, followed by the unmatched `items`.
pub fn validate_response_items(
    criteria: &[Criterion],
    items: &[ResponseItem],
    quote_source: &QuoteSource,
) -> Vec<CriterionResult> {
    let names: Vec<String> =
        items.iter().map(|item| normalize_criterion(item.get_text("criterion"))).collect();
    let mut items_by_criterion: Vec<Vec<usize>> = vec![Vec::new(); criteria.len()];
    let forms: Vec<[String; 2]> = criteria
        .iter()
        .map(|criterion| {
            [normalize_criterion(&criterion.to_line()), normalize_criterion(&criterion.text)]
        })
        .collect();
    let mut unmatched_indices = Vec::new();

    for (item_index, name) in names.iter().enumerate() {
        let mut matching_indices: Vec<usize> =
            (0..criteria.len()).filter(|index| forms[*index].contains(name)).collect();

        // The evaluator may have shortened or numbered the criterion. Accept only a unique match.
        let is_similar = |index: &usize| is_partial_match(name, &forms[*index]);
        if matching_indices.is_empty() {
            let similar_indices: Vec<usize> = (0..criteria.len()).filter(is_similar).collect();
            if similar_indices.len() == 1 {
                matching_indices = similar_indices;
            }
        }

        if matching_indices.is_empty() {
            unmatched_indices.push(item_index);
        }
        for index in matching_indices {
            items_by_criterion[index].push(item_index);
        }
    }

    let build_result = |(criterion, item_indices): (&Criterion, &Vec<usize>)| {
        let results =
            item_indices.iter().map(|index| validate_response_item(&items[*index], quote_source));
        match results.max_by_key(|result| result.verdict) {
            Some(worst) => CriterionResult { criterion: criterion.to_line(), ..worst },
            None => CriterionResult::unsure(&criterion.to_line(), "The evaluator left it out."),
        }
    };
    let mut extra_results: Vec<CriterionResult> = unmatched_indices
        .iter()
        .map(|index| validate_response_item(&items[*index], quote_source))
        .collect();
    extra_results.sort_by_key(|result| std::cmp::Reverse(result.verdict));

    criteria
        .iter()
        .zip(&items_by_criterion)
        .map(build_result)
        .chain(extra_results.into_iter().take(MAX_EXTRA_ITEMS))
        .collect()
}

/// Returns whether `name` is a shortened or extended form of a criterion's `line` or `text`.
fn is_partial_match(name: &str, [line, text]: &[String; 2]) -> bool {
    let covers_half = line.contains(name) && name.len() * 2 >= text.len();
    name.len() > 3
        && (covers_half || text.starts_with(name) || text.ends_with(name) || name.contains(text))
}

/// Removes case, whitespace and punctuation, but retains symbols that affect the meaning.
fn normalize_criterion(text: &str) -> String {
    let text = text.replace("!=", "≠").replace(" -", " −").replace("− ", " ");
    let significant_chars = text
        .chars()
        .filter(|character| character.is_alphanumeric() || "<>=≤≥≠−+%".contains(*character));
    significant_chars.flat_map(char::to_lowercase).collect()
}

fn validate_response_item(item: &ResponseItem, quote_source: &QuoteSource) -> CriterionResult {
    let get_field = |key: &str| {
        Some(text::truncate_chars(&text::collapse_whitespace(item.get_text(key)), 400))
            .filter(|value| !value.is_empty())
    };
    let criterion = get_field("criterion").unwrap_or_default();
    let build_unsure = |reason: &str| CriterionResult {
        next_step: get_field("next"),
        ..CriterionResult::unsure(&criterion, reason)
    };

    let Ok(verdict) = item.get_text("verdict").parse::<CriterionVerdict>() else {
        return build_unsure("The evaluator gave no verdict that is known.");
    };
    let path = item.get_text("path").trim_start_matches("./");
    let path = path
        .rsplit_once(':')
        .filter(|(_, line)| line.parse::<u32>().is_ok())
        .map_or(path, |(file_path, _)| file_path);

    let line = match item.get_text("quote") {
        "" if verdict == CriterionVerdict::Met && quote_source.is_quote_required => {
            return build_unsure("The evaluator said met, and quoted nothing.");
        }
        "" => None,
        quote => {
            match (quote_source.read_text)(path).and_then(|text| find_quote_line(quote, &text)) {
                None => {
                    return build_unsure(&format!(
                        "The evaluator said {verdict}, but its quote is not there."
                    ));
                }
                found => found,
            }
        }
    };

    let path =
        Some(text::truncate_chars(path, 400)).filter(|value| !value.is_empty() && line.is_some());
    CriterionResult {
        criterion,
        verdict,
        path,
        line,
        quote: get_field("quote"),
        next_step: get_field("next"),
        unsure_reason: None,
    }
}

/// Returns the line of `quote` in `text`, ignoring whitespace and a diff's leading `+`.
fn find_quote_line(quote: &str, text: &str) -> Option<usize> {
    let mut stripped_text = String::new();
    let mut line_offsets = Vec::new();
    for line in text.lines() {
        line_offsets.push(stripped_text.len());
        stripped_text.extend(line.split_whitespace());
    }

    let find_offset = |quote: &str| {
        let quote: String = quote.split_whitespace().collect();
        stripped_text
            .find(&quote)
            .filter(|_| quote.len() >= MIN_QUOTE_BYTES && quote.contains(char::is_alphanumeric))
    };
    let offset = find_offset(quote).or_else(|| find_offset(quote.strip_prefix('+')?))?;
    Some(line_offsets.partition_point(|start| *start <= offset))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn format_verdicts(items: Value) -> String {
        let criteria = ["Adds an item", "Refuses a negative count"];
        let criteria =
            criteria.map(|text| Criterion { feature_id: String::new(), text: text.into() });
        let read_text =
            |path: &str| (path == "cart.py").then(|| "\ndef add(x):\n    n +=  1\n".into());

        let items: Vec<ResponseItem> = items.as_array().unwrap().iter().map(ResponseItem).collect();
        let results = validate_response_items(
            &criteria,
            &items,
            &QuoteSource { read_text: &read_text, is_quote_required: true },
        );
        let labels =
            results.iter().map(|result| format!("{}{}", result.verdict, result.line.unwrap_or(0)));
        labels.collect::<Vec<_>>().join(" ")
    }

    fn build_item(criterion: &str, verdict: &str, path: &str, quote: &str) -> Value {
        json!({"criterion": criterion, "verdict": verdict, "path": path, "quote": quote})
    }

    #[test]
    fn met_requires_a_matching_criterion_and_a_verified_quote() {
        let build_add_item =
            |verdict, path, quote| build_item("1. adds an item.", verdict, path, quote);
        for (items, expected) in [
            (json!([build_add_item("Met", "./cart.py:3", "+ n += 1")]), "met3 unsure0"),
            (json!([build_add_item("met", "cart.py", "n += 2")]), "unsure0 unsure0"),
            (json!([build_add_item("met", "other.py", "n += 1")]), "unsure0 unsure0"),
            (json!([build_add_item("met", "cart.py", "):")]), "unsure0 unsure0"),
            (json!([build_add_item("met", "cart.py", "d")]), "unsure0 unsure0"),
            (json!([build_item("negative", "met", "cart.py", "def add")]), "unsure0 unsure0 met2"),
            (
                json!([build_item("Adds an <item", "met", "cart.py", "def add")]),
                "unsure0 unsure0 met2",
            ),
            (json!([build_add_item("met", "", "")]), "unsure0 unsure0"),
            (json!([build_add_item("fine", "cart.py", "n += 1"), 7]), "unsure0 unsure0 unsure0"),
            (
                json!([
                    build_add_item("unmet", "", ""),
                    build_add_item("met", "cart.py", "def add")
                ]),
                "unmet0 unsure0",
            ),
            (
                json!([build_item("All of them", "met", "cart.py", "def add")]),
                "unsure0 unsure0 met2",
            ),
        ] {
            assert_eq!(format_verdicts(items.clone()), expected, "{items}");
        }
    }
}
