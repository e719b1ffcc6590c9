//! Evaluates the variables of a Makefile or a shell script as lists of words.

use std::collections::{BTreeMap, BTreeSet};

use crate::util::paths;
use crate::util::words::split_identifiers;

const MAX_EXPANSION_DEPTH: usize = 8;
const MAX_WORDS: usize = 2000;

/// The syntax of a file with variables.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Make,
    Shell,
}

impl Syntax {
    /// Returns the syntax that the name of `path` implies.
    pub fn detect(path: &str) -> Option<Self> {
        let name = paths::file_name(path).to_lowercase();
        match paths::extension(&name) {
            "sh" | "bash" => Some(Self::Shell),
            "mk" | "make" => Some(Self::Make),
            _ => (name.contains("makefile") && !paths::is_documentation(path)
                || name == "justfile")
                .then_some(Self::Make),
        }
    }
}

/// The value of one variable, before its references are expanded.
#[derive(Default)]
pub struct ScriptVariable {
    /// The line of its last assignment.
    pub line: usize,
    value: String,
}

impl ScriptVariable {
    /// Returns whether `other` is assigned the same text.
    pub fn has_same_value(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// The variables of one file.
#[derive(Default)]
pub struct ScriptVariables {
    pub variables: BTreeMap<String, ScriptVariable>,
    /// The lines that assign nothing, without comments.
    pub statements: Vec<String>,
}

impl ScriptVariables {
    /// Applies the assignments in `source` in order. A conditional assignment adds to the value.
    pub fn parse(source: &str, syntax: Syntax) -> Self {
        let mut parsed = Self::default();
        let mut condition_depth = 0_usize;

        let mut lines = (1..).zip(source.lines());
        while let Some((line_number, first_line)) = lines.next() {
            let mut statement = first_line.to_owned();
            while let Some(prefix) = get_unfinished_prefix(&statement, syntax)
                && let Some((_, next_line)) = lines.next()
            {
                statement = format!("{prefix} {next_line}");
            }
            let statement = strip_comment(&statement);

            match statement.split_whitespace().next() {
                Some("if" | "ifeq" | "ifneq" | "ifdef" | "ifndef" | "case") => condition_depth += 1,
                None => continue,
                _ => {}
            }
            if ["fi", "endif", "esac"]
                .iter()
                .any(|end| statement.split_whitespace().last() == Some(end))
            {
                condition_depth = condition_depth.saturating_sub(1);
            }

            match parse_assignment(statement, syntax) {
                Some(assignment) => parsed.assign(assignment, line_number, condition_depth > 0),
                None => parsed.statements.push(statement.trim().to_owned()),
            }
        }
        parsed
    }

    fn assign(&mut self, assignment: Assignment, line: usize, is_conditional: bool) {
        let Assignment { name, operator, value } = assignment;
        let variable = self.variables.entry(name.to_owned()).or_default();
        if operator == "?" && !variable.value.is_empty() {
            return;
        }

        let is_self_reference = list_references(value).any(|reference| reference == name)
            && !value.contains(&format!("{name}:-"));
        let previous = std::mem::take(&mut variable.value);
        variable.line = line;
        variable.value = if is_self_reference && value.contains("filter-out") {
            value.replacen(&format!("$({name})"), &previous, 1)
        } else if operator == "+" || is_conditional || is_self_reference {
            format!("{previous} {value}")
        } else {
            value.to_owned()
        };
    }

    /// Returns the words of the variable `name`, with its references expanded.
    pub fn expand_variable(&self, name: &str) -> BTreeSet<String> {
        self.expand_text(&format!("$({name})"))
    }

    /// Returns the words that `$(filter-out ...)` removes from the variable `name`, directly or
    /// through other variables.
    pub fn list_exclusions(&self, name: &str) -> BTreeSet<String> {
        let referenced = self.find_referenced(&format!("$({name})"));
        let values = referenced.into_iter().map(|name| &self.variables[name].value);
        let calls = values.flat_map(|value| value.split("$(filter-out ").skip(1));
        let patterns = calls.filter_map(|arguments| arguments.split_once(','));
        patterns.flat_map(|(excluded, _)| self.expand_text(excluded)).collect()
    }

    /// Returns the words of `text`, with its references expanded.
    pub fn expand_text(&self, text: &str) -> BTreeSet<String> {
        let mut expanded = BTreeSet::new();
        self.collect_words(text, &mut Vec::new(), &mut expanded);
        expanded
    }

    /// Returns the variables that `text` refers to, directly or through other variables.
    pub fn find_referenced(&self, text: &str) -> BTreeSet<&str> {
        let mut referenced = BTreeSet::new();
        let mut pending = vec![text];
        while let Some(text) = pending.pop() {
            let entries =
                list_references(text).filter_map(|name| self.variables.get_key_value(name));
            for (name, variable) in entries {
                if referenced.insert(name.as_str()) {
                    pending.push(&variable.value);
                }
            }
        }
        referenced
    }

    /// Adds the expansion of `text` to `words`, skipping the variables in `visited`.
    fn collect_words(&self, text: &str, visited: &mut Vec<String>, words: &mut BTreeSet<String>) {
        if let Some((before, arguments)) = text.split_once("$(filter-out ")
            && let Some((excluded, rest)) = arguments.split_once(',')
            && text.matches("$(filter-out ").count() < MAX_EXPANSION_DEPTH
        {
            let mut removed = BTreeSet::new();
            let mut included = BTreeSet::new();
            self.collect_words(rest, visited, &mut included);
            self.collect_words(excluded, visited, &mut removed);
            words.extend(included.difference(&removed).cloned());
            return self.collect_words(before, visited, words);
        }

        for name in list_references(text) {
            if let Some(variable) = self.variables.get(name)
                && !visited.iter().any(|other| other == name)
                && visited.len() < MAX_EXPANSION_DEPTH * MAX_EXPANSION_DEPTH
            {
                visited.push(name.to_owned());
                self.collect_words(&variable.value, visited, words);
            }
        }

        // `${SUITES:-a b}` has its default value.
        let text = text.replace(":-", " ");
        let literals =
            text.split(|character: char| character.is_whitespace() || ",;".contains(character));
        let trimmed = literals.map(|word| word.trim_matches(['"', '\'', '(', ')', '}', '\\']));
        let is_literal = |word: &&str| {
            !word.is_empty() && (!word.contains('$') || word.contains('/') || is_computed(word))
        };
        words.extend(trimmed.filter(is_literal).take(MAX_WORDS).map(str::to_owned));
    }
}

/// Returns whether `word` stands for a list that is computed at run time, as a glob does.
pub fn is_computed(word: &str) -> bool {
    word.contains(['*', '`'])
        || word.ends_with("...")
        || ["$(wildcard", "$(shell", "$(find", "$(ls", "$(git"].contains(&word)
}

/// Returns the names that follow `$`, `$(` or `${` in `text`, or `{{` in a justfile.
fn list_references(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.split('$').skip(1).chain(text.split("{{").skip(1));
    starts.filter_map(|rest| split_identifiers(rest).next())
}

/// Returns the text to keep if the next line continues `statement`.
fn get_unfinished_prefix(statement: &str, syntax: Syntax) -> Option<&str> {
    const MAX_STATEMENT_BYTES: usize = 16 << 10;

    if statement.len() > MAX_STATEMENT_BYTES {
        return None;
    }
    // In make a comment continues too, and takes the following lines with it.
    if syntax == Syntax::Make {
        return statement.trim_end().strip_suffix('\\');
    }

    let code = strip_comment(statement);
    code.strip_suffix('\\').or_else(|| {
        let value = parse_assignment(code, syntax)?.value;
        let is_open = match value.chars().next()? {
            '(' => value.matches('(').count() > value.matches(')').count(),
            quote @ ('"' | '\'') => value.matches(quote).count() % 2 == 1,
            _ => false,
        };
        is_open.then_some(code)
    })
}

fn strip_comment(statement: &str) -> &str {
    let starts_word =
        |offset: &usize| statement[..*offset].chars().next_back().is_none_or(char::is_whitespace);
    let start = statement.match_indices('#').map(|(offset, _)| offset).find(starts_word);
    &statement[..start.unwrap_or(statement.len())]
}

struct Assignment<'a> {
    name: &'a str,
    /// What precedes `=`: nothing, `+`, `?` or colons.
    operator: &'a str,
    value: &'a str,
}

fn parse_assignment(statement: &str, syntax: Syntax) -> Option<Assignment<'_>> {
    const MODIFIERS: &[&str] = &["declare", "export", "local", "override", "readonly", "typeset"];

    let (left, value) = statement.split_once('=')?;
    let target = left.trim_end_matches(['+', '?', ':']);
    let mut leading_words: Vec<&str> = target.split_whitespace().collect();
    let name = leading_words.pop()?;

    // `test: SUITES = a b` sets a variable for one target.
    let is_modifier = |word: &&str| {
        MODIFIERS.contains(word)
            || word.starts_with('-')
            || syntax == Syntax::Make && word.ends_with(':')
    };
    let is_recipe = syntax == Syntax::Make && statement.starts_with('\t') && !target.ends_with(' ');
    // `CI=1 pytest` is a command.
    let has_command = syntax == Syntax::Shell
        && !value.starts_with(['"', '\'', '(', '$', '`'])
        && value.trim().contains(' ');
    let is_assignment = split_identifiers(name).eq([name])
        && leading_words.iter().all(is_modifier)
        && !is_recipe
        && !has_command;
    is_assignment.then(|| Assignment { name, operator: &left[target.len()..], value: value.trim() })
}
