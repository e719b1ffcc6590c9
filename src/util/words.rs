//! Splits names into words, so that `US-001`, `test_us_001` and `TestUS001` can be matched.

/// One word of an identifier or name.
#[derive(Clone, Debug, PartialEq)]
pub struct NameWord {
    /// The word in lowercase.
    pub text: String,
    /// The word is a number that continues the previous word, like the `2` in `F1.2`.
    pub is_number_continuation: bool,
}

/// Splits `text` into words at non-alphanumeric characters and camel case boundaries.
pub fn split_name_words(text: &str) -> impl Iterator<Item = NameWord> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = offset + text[offset..].find(char::is_alphanumeric)?;
        let rest = &text[start..];
        let next_chars = rest.char_indices().skip(1);
        let ends_word = |(previous, (_, next)): &(char, (usize, char))| {
            !next.is_alphanumeric() || next.is_uppercase() && !previous.is_uppercase()
        };
        let length = rest.chars().zip(next_chars).find(ends_word).map_or(rest.len(), |end| end.1.0);

        let follows_number = text[..offset].ends_with(|c: char| c.is_ascii_digit());
        let is_number_continuation = follows_number
            && matches!(&text[offset..start], "." | "-")
            && rest.starts_with(|c: char| c.is_ascii_digit());
        offset = start + length;
        Some(NameWord { text: rest[..length].to_lowercase(), is_number_continuation })
    })
}

/// Splits `text` into runs of letters, digits and `_`.
pub fn split_identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Returns whether `word` is in the space-separated `list`.
pub fn is_in_word_list(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Returns whether any word of `name` is in the space-separated `list`.
pub fn contains_any_word(name: &str, list: &str) -> bool {
    split_name_words(name).any(|word| is_in_word_list(&word.text, list))
}

/// Lowercases `id` and removes separators, except between numbers, so that `1.2` is not `12`.
pub fn normalize_id(id: &str) -> String {
    split_name_words(id).fold(String::new(), |key, word| append_id_word(key, &word))
}

/// Returns whether the normalized id `key` is unlikely to occur by chance, unlike `7` or `a`.
pub fn is_distinctive_id(key: &str) -> bool {
    key.chars().count() > 1 && key.contains(char::is_alphabetic)
}

fn append_id_word(mut key: String, word: &NameWord) -> String {
    let is_digit = |c: char| c.is_ascii_digit();
    if key.ends_with(is_digit) && word.text.starts_with(is_digit) {
        key.push('.');
    }
    key + &word.text
}

/// Returns the known normalized ids that occur in `text` as whole words, preferring the longest.
pub fn find_known_ids(text: &str, is_known: impl Fn(&str) -> bool) -> Vec<String> {
    const MAX_ID_WORDS: usize = 10;

    let words: Vec<NameWord> = split_name_words(text).collect();
    let mut ids = Vec::new();
    let mut start = 0;
    while start < words.len() {
        let mut key = String::new();
        let mut longest_match = None;
        for end in start..words.len().min(start + MAX_ID_WORDS) {
            key = append_id_word(key, &words[end]);
            if is_known(&key) && !words.get(end + 1).is_some_and(|next| next.is_number_continuation)
            {
                longest_match = Some((key.clone(), end));
            }
        }

        start = longest_match.as_ref().map_or(start, |(_, end)| *end) + 1;
        ids.extend(longest_match.map(|(key, _)| key));
    }
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_match_whole_words_in_any_case_and_separator_style() {
        let known = ["F1", "F12", "US-001", "WEB-5", "WEB-5-FIX", "cart-total"].map(normalize_id);
        for (text, expected) in [
            ("test_f1_adds", vec!["f1"]),
            ("TestF12Adds", vec!["f12"]),
            ("TestUS001_login, us_001 and [US-001]", vec!["us001"; 3]),
            ("WEB-5-FIX mends it", vec!["web5fix"]),
            ("test_cart_total", vec!["carttotal"]),
            ("F1.2 F1-2 F13 F1a xf1 US-0011 cart-totals", vec![]),
        ] {
            assert_eq!(
                find_known_ids(text, |key| known.iter().any(|id| id == key)),
                expected,
                "{text}"
            );
        }
    }
}
