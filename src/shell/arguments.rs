//! Parses a command's arguments into options and operands.

/// A command's arguments, split into options and operands.
pub struct ParsedArguments<'a> {
    options: Vec<(&'a str, Option<&'a str>)>,
    /// The arguments that are neither options nor option values.
    pub operands: Vec<&'a str>,
    /// The number of operands before `--`, if it is present.
    pub separator_index: Option<usize>,
}

impl<'a> ParsedArguments<'a> {
    /// Parses `words`. `valued_options` lists the options that take a value.
    pub fn new(words: &'a [String], valued_options: &[&'a str]) -> Self {
        let mut parsed = Self { options: Vec::new(), operands: Vec::new(), separator_index: None };
        let mut words = words.iter().map(String::as_str);

        while let Some(word) = words.next() {
            if parsed.separator_index.is_some() || !word.starts_with('-') || word == "-" {
                parsed.operands.push(word);
            } else if word == "--" {
                parsed.separator_index = Some(parsed.operands.len());
            } else if valued_options.contains(&word) {
                parsed.options.push((word, words.next()));
            } else if word.starts_with("--") {
                parsed.options.push(
                    word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value))),
                );
            } else {
                // In a cluster such as `-sSo`, the first valued option consumes the rest of the
                // cluster, or the next word.
                let find_valued_option = |(index, c): (usize, char)| {
                    Some((
                        index + 1,
                        *valued_options
                            .iter()
                            .find(|name| name.len() == 2 && name[1..].starts_with(c))?,
                    ))
                };
                let Some((end, valued_option)) =
                    word.char_indices().skip(1).find_map(find_valued_option)
                else {
                    parsed.options.push((word, None));
                    continue;
                };

                let (cluster, rest) = word.split_at(end);
                let value = if rest.is_empty() { words.next() } else { Some(rest) };
                parsed.options.extend([(cluster, None), (valued_option, value)]);
            }
        }

        parsed
    }

    /// Returns whether any option in `names` is present. Short options also match in a cluster.
    pub fn has_option(&self, names: &[&str]) -> bool {
        let is_in_cluster = |option: &str, name: &str| {
            name.len() == 2
                && !option.starts_with("--")
                && option[1..]
                    .split(|c: char| !c.is_ascii_alphanumeric())
                    .next()
                    .is_some_and(|letters| letters.contains(&name[1..]))
        };

        self.options.iter().any(|(option, _)| {
            names.iter().any(|name| option == name || is_in_cluster(option, name))
        })
    }

    /// Returns the values of all options in `names`, in order.
    pub fn option_values(&self, names: &[&str]) -> Vec<&'a str> {
        self.options
            .iter()
            .filter(|(option, _)| names.contains(option))
            .filter_map(|(_, value)| *value)
            .collect()
    }
}

/// Returns the command after a wrapper's options, assignments and `operand_count` operands.
pub fn skip_wrapper_arguments<'a>(
    words: &'a [String],
    valued_options: &[&str],
    mut operand_count: usize,
) -> &'a [String] {
    let mut index = 0;
    while let Some(word) = words.get(index) {
        match word.as_str() {
            word if valued_options.contains(&word) => index += 1,
            word if word.starts_with('-')
                || word.split_once('=').is_some_and(|(name, _)| !name.contains([' ', '/'])) => {}
            _ if operand_count > 0 => operand_count -= 1,
            _ => break,
        }
        index += 1;
    }

    words.get(index..).unwrap_or_default()
}
