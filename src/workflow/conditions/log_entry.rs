//! Detects new progress log entries and the changes made after them, without using file times.

use std::collections::HashSet;

use crate::history::SessionHistory;
use crate::history::revision::find_added;
use crate::util::text;

/// The minimum number of new words in an appended entry, and in one that replaces other lines.
const MIN_ENTRY_WORDS: usize = 2;
const MIN_REPLACEMENT_WORDS: usize = 3;

/// Words of dates and headings, which do not describe work.
const STOP_WORDS: &str = "jan feb mar apr may jun jul aug sep sept oct nov dec january february \
                           march april june july august september october november december mon \
                           tue wed thu fri sat sun monday tuesday wednesday thursday friday \
                           saturday sunday am pm utc gmt cet cest est edt pst pdt session \
                           iteration last updated date";

/// Returns the lines added from `old` to `new`, or an empty string if they are not an entry.
/// Whitespace changes, a date alone, a copied line and a reworded line are not entries.
pub fn extract_new_log_text(old: &str, new: &str) -> String {
    // Most logs are append-only, so the common prefix is skipped.
    let prefix_length = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let start = old.as_bytes()[..prefix_length]
        .iter()
        .rposition(|byte| *byte == b'\n')
        .map_or(0, |end| end + 1);
    let old_lines = normalize_log_lines(&old[start..]);
    let new_lines = normalize_log_lines(&new[start..]);
    let added = find_added(&old_lines, &new_lines);
    let removed = find_added(&new_lines, &old_lines);
    if added.is_empty() {
        return String::new();
    }

    // Entries often repeat lines, so one unique line is enough to rule out a copy.
    let existing_lines: HashSet<&str> = old.lines().map(str::trim).collect();
    let unique_lines: Vec<String> =
        added.iter().filter(|line| !existing_lines.contains(line.as_str())).cloned().collect();
    let is_stop_word = |word: &String| STOP_WORDS.split(' ').any(|stop_word| stop_word == word);
    let has_only_stop_words = collect_distinct_words(&unique_lines).iter().all(is_stop_word);

    let new_word_count =
        collect_distinct_words(&added).difference(&collect_distinct_words(&removed)).count();
    let min_word_count = if removed.is_empty() { MIN_ENTRY_WORDS } else { MIN_REPLACEMENT_WORDS };
    if has_only_stop_words || new_word_count < min_word_count {
        String::new()
    } else {
        added.join("\n") + "\n"
    }
}

fn normalize_log_lines(log: &str) -> Vec<String> {
    log.lines()
        .map(text::collapse_whitespace)
        .filter(|line| line.contains(char::is_alphabetic))
        .collect()
}

/// Returns the distinct words of `lines`. In scripts without spaces, each character is a word.
fn collect_distinct_words(lines: &[String]) -> HashSet<String> {
    let is_unspaced =
        |c: char| ('\u{2e80}'..='\u{9fff}').contains(&c) || ('\u{e00}'..='\u{eff}').contains(&c);

    let mut words = HashSet::new();
    for word in lines.iter().flat_map(|line| line.split(|c: char| !c.is_alphanumeric())) {
        if word.contains(is_unspaced) {
            words.extend(word.chars().map(String::from));
        } else if word.starts_with(char::is_alphabetic) {
            words.insert(word.to_lowercase());
        }
    }

    words
}

/// Returns the paths that changed after the newest entry was first observed or, if that is unknown,
/// after it was committed.
pub fn list_changes_after_entry(session: &SessionHistory) -> HashSet<&str> {
    match &session.paths_since_entry {
        Some(paths) => paths.iter().map(String::as_str).collect(),
        None => {
            let later_batches = session.batches.iter().rev().take_while(|batch| !batch.has_entry);
            later_batches.flat_map(|batch| &batch.paths).map(String::as_str).collect()
        }
    }
}

/// Returns whether more than half of the log's entries were removed. A single-entry log is a
/// snapshot that is meant to be rewritten, and trimming a few old entries is normal.
pub fn is_log_overwritten(session: &SessionHistory) -> bool {
    session.initial_entry_count > 1 && session.lost_entry_count * 2 > session.initial_entry_count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::ChangeBatch;

    #[test]
    fn entry_requires_new_words() {
        let old = "## Monday\nBuilt the cart.\n";
        for (new, is_entry) in [
            ("## Monday\nBuilt the cart.\nAdded tax.\n", true),
            ("Added tax.\n## Monday\nBuilt the cart.\n", true),
            ("## Monday\nBuilt the cart, then added tax to it.\n", true),
            ("## Monday\nBuilt the cart.\n税を追加\n", true),
            (old, false),
            ("## Monday\nBuilt the cart.\nBuilt the cart.\n", false),
            ("## Monday\nBuilt the cart.\n## Session 4, Tue Jan 7 2030-01-07T10:00:00Z\n", false),
            ("", false),
            ("## Monday\r\n\r\nBuilt  the cart.\r\n", false),
            ("Built the cart.\n## Monday\n", false),
            ("## Monday\nBuilt a cart.\n", false),
            ("## Monday\nBuilt the cart.\n## 2030-01-01\n", false),
            ("## Monday\nBuilt the cart.\nx\n", false),
        ] {
            assert_eq!(!extract_new_log_text(old, new).is_empty(), is_entry, "{new:?}");
        }
    }

    #[test]
    fn changes_after_entry_prefer_observed_paths_over_commits() {
        let build_batch =
            |path: &str, has_entry| ChangeBatch { paths: vec![path.to_owned()], has_entry };
        for (batches, paths_since_entry, expected) in [
            (vec![build_batch("a", false), build_batch("b", true)], None, vec![]),
            (vec![build_batch("a", true), build_batch("b", false)], None, vec!["b"]),
            (vec![build_batch("a", true)], Some(vec!["a".to_owned()]), vec!["a"]),
            (vec![build_batch("a", true), build_batch("b", false)], Some(vec![]), vec![]),
        ] {
            let session =
                SessionHistory { batches, paths_since_entry, ..SessionHistory::default() };
            assert_eq!(list_changes_after_entry(&session), HashSet::from_iter(expected));
        }
    }

    #[test]
    fn log_is_overwritten_when_most_entries_are_removed() {
        for (initial_entry_count, lost_entry_count, expected) in
            [(1, 1, false), (10, 3, false), (10, 6, true), (2, 2, true)]
        {
            let session = SessionHistory {
                initial_entry_count,
                lost_entry_count,
                ..SessionHistory::default()
            };
            assert_eq!(
                is_log_overwritten(&session),
                expected,
                "{lost_entry_count} of {initial_entry_count}"
            );
        }
    }
}
