//! Parses the date and the entry number in a log heading.

use super::keywords::ENTRY_KEYWORDS;

const MONTH_ABBREVIATIONS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// The endings of the longer month names, so that `market` is not parsed as March.
const MONTH_SUFFIXES: [&str; 8] = ["uary", "rch", "ril", "une", "uly", "ust", "ber", "sept"];
const DATE_SEPARATORS: [&str; 7] = ["-", "/", ".", "年", "月", "년 ", "월 "];

/// Returns the first date and time in `text` as a sortable `YYYYMMDDhhmm` number.
pub fn parse_date_key(text: &str) -> Option<u64> {
    let numbers = DigitRuns::from_text(text);
    numbers
        .parse_full_date()
        .or_else(|| numbers.parse_yearless_date())
        .or_else(|| numbers.parse_month_name_date())
}

/// The first digit sequences in a text, each with its byte offset.
struct DigitRuns<'a> {
    text: &'a str,
    runs: Vec<(usize, &'a str)>,
}

impl<'a> DigitRuns<'a> {
    fn from_text(text: &'a str) -> Self {
        let runs = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
        let with_offsets = runs.map(|run| (run.as_ptr() as usize - text.as_ptr() as usize, run));
        Self { text, runs: with_offsets.take(12).collect() }
    }

    fn value(&self, index: usize) -> u64 {
        self.runs.get(index).and_then(|(_, run)| run.parse().ok()).unwrap_or(0)
    }

    /// Returns the text between the number at `index` and the next one.
    fn separator_after(&self, index: usize) -> &str {
        match self.runs.get(index..index + 2) {
            Some([(start, run), (next, _)]) => &self.text[start + run.len()..*next],
            _ => "",
        }
    }

    fn is_year(&self, index: usize) -> bool {
        (1990..2200).contains(&self.value(index))
    }

    /// Returns the time that starts at the number `index` as `hhmm`, or 0 if there is none.
    fn parse_time(&self, index: usize) -> u64 {
        let hour = self.value(index);
        let minute = self.value(index + 1).min(59);
        if self.separator_after(index) != ":" || hour >= 24 {
            return 0;
        }

        let hour = match (self.text.contains(" pm"), self.text.contains(" am")) {
            (true, _) => hour % 12 + 12,
            (_, true) => hour % 12,
            _ => hour,
        };
        hour * 100 + minute
    }

    /// Parses `2026-03-04` or `04/03/2026`. The latter is day-first unless that is invalid.
    fn parse_full_date(&self) -> Option<u64> {
        let has_date_separator =
            |index: usize| DATE_SEPARATORS.contains(&self.separator_after(index));
        let mut starts = (0..self.runs.len())
            .filter(|&index| has_date_separator(index) && has_date_separator(index + 1));

        starts.find_map(|index| {
            let [first, second, third] = [0, 1, 2].map(|offset| self.value(index + offset));
            let time = self.parse_time(index + 3);
            if self.is_year(index) {
                build_date_key(first, second, third, time)
            } else if self.is_year(index + 2) {
                build_date_key(third, second, first, time)
                    .or(build_date_key(third, first, second, time))
            } else {
                None
            }
        })
    }

    /// Parses `03-04` or `3月4日` at offset 0 only, since elsewhere it is more likely a count.
    fn parse_yearless_date(&self) -> Option<u64> {
        let [(0, month), (_, day), ..] = self.runs[..] else { return None };
        let is_padded =
            ["-", "/"].contains(&self.separator_after(0)) && month.len() == 2 && day.len() == 2;
        if !is_padded && self.separator_after(0) != "月" {
            return None;
        }
        build_date_key(0, self.value(0), self.value(1), self.parse_time(2))
    }

    /// Parses `march 4` or `4th mar`, with an optional year anywhere in the text.
    fn parse_month_name_date(&self) -> Option<u64> {
        let words = self.text.split(|c: char| !c.is_ascii_alphanumeric());
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let (month_index, month) = words
            .iter()
            .enumerate()
            .find_map(|(month_index, word)| Some((month_index, parse_month(word)?)))?;

        let parse_number_at = |index: usize| {
            words.get(index)?.trim_end_matches(char::is_alphabetic).parse::<u64>().ok()
        };
        let day = [month_index + 1, month_index.wrapping_sub(1)]
            .into_iter()
            .filter_map(parse_number_at)
            .find(|day| *day <= 31)?;

        let year = (0..self.runs.len()).find(|&index| self.is_year(index));
        build_date_key(year.map_or(0, |index| self.value(index)), month, day, 0)
    }
}

fn parse_month(word: &str) -> Option<u64> {
    let is_long_name = MONTH_SUFFIXES.iter().any(|suffix| word.ends_with(suffix));
    let index = MONTH_ABBREVIATIONS
        .iter()
        .position(|month| word == *month || is_long_name && word.starts_with(month))?;
    Some(index as u64 + 1)
}

fn build_date_key(year: u64, month: u64, day: u64, time: u64) -> Option<u64> {
    let is_valid = (1..=12).contains(&month) && (1..=31).contains(&day);
    is_valid.then(|| ((year * 100 + month) * 100 + day) * 10_000 + time)
}

/// Returns the number after a keyword such as "session" in the `lowercase` heading.
pub fn parse_entry_number(lowercase: &str) -> Option<u64> {
    ENTRY_KEYWORDS.iter().find_map(|word| {
        lowercase.match_indices(word).find_map(|(offset, _)| {
            // These also occur in ordinary titles, so they count only as the first word.
            let is_ambiguous = ["run", "day", "round", "loop", "entry", "第"].contains(word);
            let prefix = &lowercase[..offset];
            if prefix.ends_with(|c: char| c.is_ascii_alphabetic())
                || is_ambiguous && prefix.contains(char::is_alphabetic)
            {
                return None;
            }

            let rest = lowercase[offset + word.len()..]
                .trim_start_matches([' ', '#', ':', '-', '_', '：', 's']);
            let digits = &rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())];
            digits.parse().ok().filter(|_| parse_date_key(rest.get(..10).unwrap_or(rest)).is_none())
        })
    })
}
