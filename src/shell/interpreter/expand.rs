//! Word expansion: braces, variables, command substitution, field splitting, globs and quote
//! removal.

use std::cell::RefCell;
use std::path::PathBuf;

use brush_parser::word::{
    BraceExpressionMember, BraceExpressionOrText, TildeExpr, WordPiece, WordPieceWithSource,
};
use brush_parser::{ParserOptions, word};

use super::{PredictedOutput, ShellInterpreter};
use crate::fs::list_directory;
use crate::shell::side_effect::{SideEffect, UNKNOWN_VALUE};

const MAX_FIELDS: usize = 4096;

/// An argument under construction.
#[derive(Default)]
struct ExpandedField {
    text: String,
    /// `text` as a glob pattern, with its quoted parts escaped.
    pattern: String,
    is_glob: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum QuotingMode {
    Quoted,
    Unquoted,
    /// The unquoted result of an expansion, which is split at whitespace.
    Split,
}

fn append_to_fields(fields: &mut Vec<ExpandedField>, text: &str, quoting: QuotingMode) {
    let parts: Vec<&str> = if quoting == QuotingMode::Split {
        text.split([' ', '\n', '\t']).collect()
    } else {
        vec![text]
    };

    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 || fields.is_empty() {
            fields.push(ExpandedField::default());
        }
        let Some(field) = fields.last_mut() else { continue };
        field.text += part;
        field.pattern +=
            &if quoting == QuotingMode::Quoted { globset::escape(part) } else { part.to_owned() };
        field.is_glob |= quoting != QuotingMode::Quoted && part.contains(['*', '?', '[']);
    }
}

impl ShellInterpreter<'_> {
    /// Expands the word `raw` into arguments, with field splitting and globbing.
    pub(super) fn expand_to_fields(&mut self, raw: &str) -> Vec<String> {
        if !raw.contains(|c: char| "$`'\"\\~*?[{".contains(c)) {
            return vec![raw.to_owned()];
        }

        let braces = raw
            .contains('{')
            .then(|| word::parse_brace_expansions(raw, &ParserOptions::default()).ok()?)
            .flatten();

        let mut arguments = Vec::new();
        for raw in braces.map_or_else(|| vec![raw.to_owned()], |parts| expand_braces(&parts)) {
            let mut fields = Vec::new();
            self.expand_word(&raw, QuotingMode::Unquoted, &mut fields);
            // POSIX expansion strips the backslashes that a Windows shell would preserve.
            let is_windows_path = raw.contains(".countersign\\") || raw.contains("\\.countersign");
            if is_windows_path && !raw.contains(['"', '\'', ' ']) {
                arguments.push(raw.replace('\\', "/"));
                continue;
            }

            for field in fields
                .into_iter()
                .filter(|field| !field.text.is_empty() || raw.contains(['"', '\'']))
            {
                let matches = if field.is_glob { self.expand_glob(&field) } else { Vec::new() };
                if matches.is_empty() {
                    arguments.push(field.text)
                } else {
                    arguments.extend(matches)
                }
            }
        }

        arguments
    }

    /// Expands the word `raw` without field splitting or globbing.
    pub(super) fn expand_to_string(&mut self, raw: &str) -> String {
        let mut fields = Vec::new();
        self.expand_word(raw, QuotingMode::Quoted, &mut fields);
        fields.into_iter().map(|field| field.text).collect()
    }

    /// Expands the here-document body `raw`, in which quotes are literal.
    pub(super) fn expand_heredoc(&mut self, raw: &str) -> PredictedOutput {
        if !raw.contains(['$', '`']) {
            return Some(raw.to_owned());
        }

        let Ok(pieces) = word::parse_heredoc(raw, &ParserOptions::default()) else {
            self.record_unparsed_word(raw);
            return Some(raw.to_owned());
        };
        let mut fields = Vec::new();
        self.expand_pieces(raw, &pieces, QuotingMode::Quoted, &mut fields);
        Some(fields.into_iter().map(|field| field.text).collect())
    }

    /// Records an unparsable word as an opaque script if it may contain a command substitution.
    fn record_unparsed_word(&mut self, raw: &str) {
        self.effects
            .extend(raw.contains(['(', '`']).then(|| SideEffect::OpaqueScript(raw.to_owned())));
    }

    fn expand_word(&mut self, raw: &str, quoting: QuotingMode, fields: &mut Vec<ExpandedField>) {
        match word::parse(raw, &ParserOptions::default()) {
            Ok(pieces) => self.expand_pieces(raw, &pieces, quoting, fields),
            Err(_) => {
                self.record_unparsed_word(raw);
                append_to_fields(fields, &raw.replace(['"', '\''], ""), quoting);
            }
        }
    }

    fn expand_pieces(
        &mut self,
        raw: &str,
        pieces: &[WordPieceWithSource],
        quoting: QuotingMode,
        fields: &mut Vec<ExpandedField>,
    ) {
        // The result of an unquoted expansion is split into fields.
        let result_quoting =
            if quoting == QuotingMode::Unquoted { QuotingMode::Split } else { quoting };
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) => append_to_fields(fields, text, quoting),
                WordPiece::SingleQuotedText(text) => {
                    append_to_fields(fields, text, QuotingMode::Quoted)
                }
                WordPiece::AnsiCQuotedText(text) => {
                    append_to_fields(fields, &decode_ansi_c_escapes(text), QuotingMode::Quoted)
                }
                WordPiece::EscapeSequence(text) => {
                    append_to_fields(fields, text.get(1..).unwrap_or_default(), QuotingMode::Quoted)
                }
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    // Empty quotes still produce a field.
                    append_to_fields(fields, "", QuotingMode::Quoted);
                    self.expand_pieces(raw, inner, QuotingMode::Quoted, fields);
                }
                WordPiece::TildeExpansion(tilde) => {
                    let name = if matches!(tilde, TildeExpr::WorkingDir) { "PWD" } else { "HOME" };
                    append_to_fields(
                        fields,
                        &self.get_variable(name).unwrap_or_default(),
                        QuotingMode::Quoted,
                    );
                }
                WordPiece::ParameterExpansion(_) => {
                    let source = raw.get(piece.start_index..piece.end_index).unwrap_or_default();
                    let value = self.run_nested(|shell| shell.expand_parameter(source));
                    append_to_fields(
                        fields,
                        value.as_deref().unwrap_or(UNKNOWN_VALUE),
                        if source.contains('@') { QuotingMode::Split } else { result_quoting },
                    );
                }
                WordPiece::CommandSubstitution(script)
                | WordPiece::BackquotedCommandSubstitution(script) => {
                    let output = self.run_in_subshell(|shell| shell.eval_script(script, None));
                    append_to_fields(
                        fields,
                        output
                            .as_deref()
                            .map_or(UNKNOWN_VALUE, |output| output.trim_end_matches('\n')),
                        result_quoting,
                    );
                }
                WordPiece::ArithmeticExpression(arithmetic) => {
                    // The value is irrelevant, but the expression may contain a substitution.
                    self.run_nested(|shell| shell.expand_heredoc(&arithmetic.value));
                    append_to_fields(fields, "0", QuotingMode::Quoted);
                }
            }
        }
    }

    /// Expands `$name`, `${name}` and the operators `-`, `=`, `+` and `%`. Other operators are
    /// assumed to leave the value unchanged.
    fn expand_parameter(&mut self, source: &str) -> PredictedOutput {
        let inner = source
            .strip_prefix("${")
            .and_then(|rest| rest.strip_suffix('}'))
            .unwrap_or(source.trim_start_matches('$'));

        let end = inner
            .find(|c: char| !c.is_ascii_alphanumeric() && !"_@*".contains(c))
            .unwrap_or(inner.len());
        let (name, operator) = inner.split_at(end);
        let operand = (!operator.is_empty()).then(|| {
            self.expand_to_string(operator.trim_start_matches(':').get(1..).unwrap_or_default())
        });
        let value = self.get_variable(name);

        match operator.trim_start_matches(':').chars().next() {
            Some('-' | '=') => value.filter(|value| !value.is_empty()).or(operand),
            Some('+') => operand,
            Some('%') => value.map(|value| {
                operand.and_then(|end| value.strip_suffix(&end).map(str::to_owned)).unwrap_or(value)
            }),
            _ => value,
        }
    }

    /// Returns the value of the variable `name`, falling back to well-known directories.
    pub(super) fn get_variable(&self, name: &str) -> Option<String> {
        self.scope.variables.get(name).cloned().or_else(|| {
            self.get_directory_variable(name).map(|path| path.to_string_lossy().into_owned())
        })
    }

    fn get_directory_variable(&self, name: &str) -> Option<&PathBuf> {
        let dirs = &self.protected_paths.dirs;
        match name {
            "HOME" => Some(&dirs.home),
            "XDG_CONFIG_HOME" => Some(&dirs.xdg_config),
            "XDG_STATE_HOME" => Some(&dirs.xdg_state),
            "CODEX_HOME" => Some(&dirs.codex_home),
            "PWD" => self.scope.possible_cwds.first(),
            "OLDPWD" => self.scope.previous_cwds.first(),
            _ => name.ends_with("_PROJECT_DIR").then_some(&self.protected_paths.root),
        }
    }

    fn expand_glob(&self, field: &ExpandedField) -> Vec<String> {
        let mut matches = vec![String::new()];
        for (index, (text, pattern)) in
            field.text.split('/').zip(field.pattern.split('/')).enumerate()
        {
            let join_path = |prefix: &str, name: &str| {
                if index == 0 { name.to_owned() } else { format!("{prefix}/{name}") }
            };
            if !text.contains(['*', '?', '[']) {
                matches = matches.iter().map(|prefix| join_path(prefix, text)).collect();
                continue;
            }

            let resolve_prefix = |prefix: &str| match prefix {
                _ if index == 0 => self.resolve_paths("."),
                "" => self.resolve_paths("/"),
                _ => self.resolve_paths(prefix),
            };

            let matches_hidden =
                text.starts_with('.') || self.scope.variables.contains_key("shopt dotglob");
            let is_match = |name: &String| {
                (matches_hidden || !name.starts_with('.')) && matches_shell_pattern(pattern, name)
            };
            let list_matches = |prefix: &String| {
                resolve_prefix(prefix)
                    .iter()
                    .flat_map(|directory| list_directory(directory))
                    .filter(is_match)
                    .map(|name| join_path(prefix, &name))
                    .collect::<Vec<_>>()
            };
            matches = matches.iter().flat_map(list_matches).take(MAX_FIELDS).collect();
        }

        matches
    }
}

/// Returns whether the shell `pattern` matches all of `text`.
pub(super) fn matches_shell_pattern(pattern: &str, text: &str) -> bool {
    // Compiling a matcher is slower than the rest of a hook call, and most patterns are `*.ext`.
    match pattern.split_once('*').filter(|(prefix, suffix)| {
        !prefix.contains(['?', '[']) && !suffix.contains(['*', '?', '['])
    }) {
        Some((prefix, suffix)) => {
            text.len() >= prefix.len() + suffix.len()
                && text.starts_with(prefix)
                && text.ends_with(suffix)
        }
        None if !pattern.contains(['*', '?', '[']) => pattern == text,
        None => {
            thread_local! {
                static LAST: RefCell<Option<globset::GlobMatcher>> = const { RefCell::new(None) };
            }
            LAST.with_borrow_mut(|last| {
                if last.as_ref().is_none_or(|last| last.glob().glob() != pattern) {
                    *last = globset::Glob::new(pattern).ok().map(|glob| glob.compile_matcher());
                }
                last.as_ref().is_some_and(|matcher| matcher.is_match(text))
            })
        }
    }
}

fn expand_braces(parts: &[BraceExpressionOrText]) -> Vec<String> {
    parts.iter().fold(vec![String::new()], |prefixes, part| {
        let options: Vec<String> = match part {
            BraceExpressionOrText::Text(text) => vec![text.clone()],
            BraceExpressionOrText::Expr(members) => members
                .iter()
                .flat_map(|member| match member {
                    BraceExpressionMember::Child(inner) => expand_braces(inner),
                    BraceExpressionMember::CharSequence { start, end, .. } => {
                        (*start.min(end)..=*start.max(end)).take(128).map(String::from).collect()
                    }
                    BraceExpressionMember::NumberSequence { start, .. } => vec![start.to_string()],
                })
                .collect(),
        };

        prefixes
            .iter()
            .flat_map(|prefix| options.iter().map(move |option| format!("{prefix}{option}")))
            .take(MAX_FIELDS)
            .collect()
    })
}

/// Decodes the backslash escapes of `$'…'` and `printf` in `text`.
pub(super) fn decode_ansi_c_escapes(text: &str) -> String {
    let mut decoded = String::new();
    let mut rest = text;

    while let Some((before, after)) = rest.split_once('\\') {
        decoded += before;
        let (radix, digits, max_digits) = match after.as_bytes().first() {
            Some(b'x') => (16, &after[1..], 2),
            Some(b'u') => (16, &after[1..], 4),
            _ => (8, after, 3),
        };

        let length = digits.chars().take(max_digits).take_while(|c| c.is_digit(radix)).count();
        let code_point =
            u32::from_str_radix(&digits[..length], radix).ok().and_then(char::from_u32);
        let next = after.chars().next();
        decoded.extend(code_point.or(next.map(|c| match c {
            'n' => '\n',
            't' => '\t',
            other => other,
        })));

        rest = if code_point.is_some() {
            &digits[length..]
        } else {
            &after[next.map_or(0, char::len_utf8)..]
        };
    }

    decoded + rest
}
