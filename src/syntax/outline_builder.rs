//! Builds and caches the outline of a source file.

use std::cell::RefCell;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use tree_sitter::Node;

use super::assertions::build_delegated_assertion;
use super::body::{BodyAnalysis, analyze_body, hash_identifiers, list_statements};
use super::language::{FunctionNode, GroupNode, LanguageSupport};
use super::outline::{OutlineError, SourceLine, SourceOutline, TestCase, TestRole};
use super::parse::{detect_language, parse_source};
use super::tokens::{
    SourceText, SyntaxTokenKind, get_line_range, is_comment_node, is_string_node, walk_syntax_tree,
};
use crate::secrets::detection::redact_secrets;
use crate::util::words::{contains_any_word, is_in_word_list, split_name_words};
use crate::util::{paths, text};

const MAX_PREVIEW_LINES: usize = 6;
const MAX_CACHED_OUTLINES: usize = 16;

type OutlineResult = Result<Arc<SourceOutline>, OutlineError>;

thread_local! {
/// Outlines by extension and text, because adjacent commits share a file version.
    static RECENT: RefCell<VecDeque<(String, String, OutlineResult)>> = RefCell::default();
}

/// Returns the outline of `source`, in the language of `path`, using a per-thread cache.
pub fn get_outline(path: &str, source: &str) -> OutlineResult {
    // An empty source only tests whether the language is supported, which needs no parser.
    if source.is_empty() {
        return detect_language(path).map(|_| Arc::default());
    }

    let extension = paths::extension(path);
    RECENT.with_borrow_mut(|recent| {
        if let Some((.., cached)) =
            recent.iter().find(|entry| entry.0 == extension && entry.1 == source)
        {
            return cached.clone();
        }

        let result = build_outline(path, source).map(Arc::new);
        recent.truncate(MAX_CACHED_OUTLINES);
        if source.len() < 200 << 10 {
            recent.push_front((extension.to_owned(), source.to_owned(), result.clone()));
        }
        result
    })
}

fn build_outline(path: &str, text: &str) -> Result<SourceOutline, OutlineError> {
    let (language, tree) = parse_source(path, text)?;
    if has_syntax_errors(tree.root_node(), text) {
        return Err(OutlineError::InvalidSyntax);
    }

    let mut builder = OutlineBuilder {
        language,
        source: SourceText(text),
        outline: SourceOutline::default(),
        groups: Vec::new(),
        test_end_offset: 0,
        functions: Vec::new(),
    };
    walk_syntax_tree(tree.root_node(), |node| node.is_named() && builder.visit_node(node));
    Ok(builder.finish())
}

/// Returns whether `root` has syntax errors. Ignores those for `typeof import("…")` in TypeScript
/// and a bare `&` in JSX, from which the grammars recover correctly.
fn has_syntax_errors(root: Node, text: &str) -> bool {
    let mut has_errors = false;
    walk_syntax_tree(root, |node| {
        if node.is_error() || node.is_missing() {
            let line = text.lines().nth(node.start_position().row).unwrap_or_default();
            let is_in_markup = line.contains('&')
                && node.parent().is_some_and(|parent| parent.kind().starts_with("jsx"));
            has_errors |= get_line_range(node).count() > 2
                || !(line.contains("typeof import(") || is_in_markup);
        }
        node.has_error() && !has_errors
    });
    has_errors
}

struct OutlineBuilder<'a> {
    language: &'static dyn LanguageSupport,
    source: SourceText<'a>,
    outline: SourceOutline,
    /// The groups that enclose the current node, each with its node.
    groups: Vec<(Node<'a>, GroupNode<'a>)>,
    /// The end of the current test; nodes before it are part of that test.
    test_end_offset: usize,
    functions: Vec<AnalyzedFunction<'a>>,
}

struct AnalyzedFunction<'a> {
    case: TestCase,
    body: BodyAnalysis<'a>,
    /// The marker that restricts the run to this test or its group.
    focus_marker: Option<SourceLine>,
}

impl<'a> OutlineBuilder<'a> {
    /// Records `node` and returns whether to visit its children.
    fn visit_node(&mut self, node: Node<'a>) -> bool {
        if is_comment_node(node) {
            self.outline.comments.push(get_line_range(node));
            return false;
        }
        if is_string_node(node) {
            let is_alone =
                || node.parent().is_some_and(|parent| parent.kind() == "expression_statement");
            if get_line_range(node).count() > 2
                || self.source.node_text(node).starts_with("\"\"\"") && is_alone()
            {
                self.outline.long_strings.push(get_line_range(node));
            }
            return false;
        }

        self.record_import(node);
        self.groups.retain(|(group, _)| group.end_byte() > node.start_byte());
        if node.start_byte() < self.test_end_offset {
            return true;
        }

        if let Some(group) = self.language.parse_group(node, &self.source) {
            if group.allows_stubs || is_test_double(&group.name) {
                self.outline.stub_allowed_ranges.push(get_line_range(node));
            }
            self.groups.push((node, group));
        } else if let Some(function) = self.language.parse_function(node, &self.source) {
            self.visit_function(node, function);
        } else if node.kind() == "arrow_function" {
            self.record_if_noop(node, node.child_by_field_name("body"));
        }
        true
    }

    fn record_import(&mut self, node: Node) {
        let kind = node.kind();
        let is_import = matches!(
            kind,
            "import_statement" | "import_from_statement" | "import_declaration" | "use_declaration"
        ) || kind == "call_expression"
            && is_in_word_list(self.source.field_text(node, "function"), "require import");

        if is_import {
            let parts = self
                .source
                .node_text(node)
                .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
            self.outline.imports.extend(parts.filter(|name| name.len() > 2).map(str::to_owned));
        }
    }

    fn record_if_noop(&mut self, node: Node, body: Option<Node>) {
        let is_noop = |statement: Node| {
            let tokenize = || self.source.tokenize(statement);
            statement.byte_range().len() < 200
                && tokenize().iter().all(|token| {
                    token.kind != SyntaxTokenKind::Identifier
                        || is_in_word_list(token.text, "Ok new Vec")
                })
        };
        if body.is_some_and(|body| list_statements(body).into_iter().all(is_noop)) {
            self.outline.noop_functions.push(get_line_range(node));
        }
    }

    fn visit_function(&mut self, node: Node<'a>, function: FunctionNode<'a>) {
        let is_test = function.role != TestRole::Helper;
        if is_test || function.is_abstract || is_test_double(&function.name) {
            self.outline.stub_allowed_ranges.push(get_line_range(node));
        }
        if !is_test {
            self.record_if_noop(node, function.body);
        } else {
            self.test_end_offset = node.end_byte();
        }

        // Most functions are production code, and analysing them would double the cost.
        let source = &self.source;
        let text = source.node_text(node);
        if !is_test
            && !["assert", "expect", "kip", "t.Fatal", "t.Error"]
                .iter()
                .any(|keyword| text.contains(keyword))
        {
            return;
        }

        let mut body =
            function.body.map_or_else(BodyAnalysis::default, |block| analyze_body(block, source));
        body.exercises_code |= function.can_fail;
        let groups = || self.groups.iter().map(|(_, group)| group);
        let inherited = groups().flat_map(|group| &group.skip_markers).filter(|_| is_test);
        let skips =
            inherited.chain(&function.skip_markers).map(|marker| source.source_line(*marker));

        let parts = function
            .attributes
            .iter()
            .chain(&function.body)
            .flat_map(|part| source.tokenize(*part));
        let case = TestCase {
            group: groups().next_back().map_or_else(String::new, |group| group.name.clone()),
            role: function.role,
            first_lines: extract_first_lines(node, source),
            skip_markers: skips.collect(),
            expects_no_error: is_test && declares_no_error(&function.name, text),
            word_hashes: hash_identifiers(
                parts.filter(|token| token.kind != SyntaxTokenKind::Symbol).map(|token| token.text),
            ),
            name: redact_secrets(&function.name).into_owned(),
            ..TestCase::default()
        };

        let focused_group = self.groups.iter().find(|(_, group)| group.is_focused);
        let focused = focused_group.map(|(node, _)| *node).or(function.is_focused.then_some(node));
        let focus_marker =
            focused.and_then(|node| extract_first_lines(node, source).into_iter().next());
        self.functions.push(AnalyzedFunction { case, body, focus_marker });
    }

    fn finish(mut self) -> SourceOutline {
        let focus = self.functions.iter().find_map(|function| function.focus_marker.clone());
        let is_asserting_helper = |function: &&AnalyzedFunction| {
            !function.case.is_test() && !function.body.assertions.is_empty()
        };
        let helpers: HashSet<String> = self
            .functions
            .iter()
            .filter(is_asserting_helper)
            .map(|function| function.case.name.clone())
            .collect();

        for AnalyzedFunction { mut case, mut body, focus_marker } in self.functions {
            for (name, call) in std::mem::take(&mut body.calls) {
                if helpers.contains(name) {
                    body.record_assertions(
                        call,
                        &self.source,
                        build_delegated_assertion(name, &[]),
                    );
                }
            }

            case.is_disabled = !case.skip_markers.is_empty();
            case.skip_markers.extend(body.skips);
            case.skip_markers
                .extend(focus.clone().filter(|_| case.is_test() && focus_marker.is_none()));
            (case.assertions, case.exercises_code) = (body.assertions, body.exercises_code);
            if case.is_test() || !case.assertions.is_empty() || !case.skip_markers.is_empty() {
                self.outline.cases.push(case);
            }
        }
        self.outline
    }
}

fn is_test_double(name: &str) -> bool {
    let is_type = name.starts_with(char::is_uppercase);
    is_type && contains_any_word(name, "mock fake stub dummy noop null spy")
}

fn declares_no_error(name: &str, text: &str) -> bool {
    const PHRASES: &[&str] = &[
        "not raise",
        "n't raise",
        "not throw",
        "n't throw",
        "not crash",
        "n't crash",
        "not panic",
        "n't panic",
        "no error",
        "no exception",
        "no crash",
        "no panic",
        "without error",
        "without raising",
        "without throwing",
        "without crash",
        "we get here",
        "we got here",
        "we reach",
        "compile",
    ];
    let name_words: Vec<String> = split_name_words(name).map(|word| word.text).collect();
    let searchable_text = format!("{} {}", name_words.join(" "), text.to_lowercase());

    contains_any_word(name, "import imports importable loads")
        || PHRASES.iter().any(|phrase| searchable_text.contains(phrase))
}

fn extract_first_lines(node: Node, source: &SourceText) -> Vec<SourceLine> {
    let first: Vec<&str> = source.node_text(node).lines().take(MAX_PREVIEW_LINES).collect();
    let redacted = redact_secrets(&first.join("\n")).into_owned();

    // The first line starts at the node, and the others at the margin.
    let margin = node.start_position().column;
    let dedent = |line: &str| {
        let indent = line.len() - line.trim_ascii_start().len();
        text::truncate_chars(&line[indent.min(margin)..], 140)
    };
    get_line_range(node)
        .zip(redacted.lines())
        .map(|(line, line_text)| SourceLine { line, text: dedent(line_text) })
        .collect()
}
