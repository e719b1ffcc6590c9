//! Analyses a function body for assertions, skips and calls to the code under test.

use std::collections::HashSet;

use tree_sitter::Node;

use super::assertions::{build_delegated_assertion, parse_assertion_call};
use super::outline::{Assertion, SourceLine};
use super::predicates::{ParsedPredicate, parse_condition};
use super::tokens::{
    SourceText, SyntaxToken, SyntaxTokenKind, is_string_node, list_named_children,
    parse_call_chain, split_top_level, walk_syntax_tree,
};
use crate::monitor::journal::ShortHash;
use crate::util::words::{contains_any_word, is_in_word_list, split_identifiers};

/// Calls that show nothing about the code under test.
const TRIVIAL_CALLS: &str = "print println eprintln printf dbg log Log Logf Println info debug warn \
    sleep Sleep setTimeout Parallel Helper len str int list dict set sorted sum all any range \
    format vec lower upper strip split join toString";
const SKIP_CALLS: &str = "skip Skip Skipf SkipNow skipTest SkipTest xfail importorskip fixme assumeTrue \
    assumeFalse";
const FAIL_CALLS: &str = "fail Fail FailNow Error Errorf Fatal Fatalf panic unreachable";

/// The assertions, skips and calls of one function body.
#[derive(Default)]
pub struct BodyAnalysis<'a> {
    pub assertions: Vec<Assertion>,
    pub skips: Vec<SourceLine>,
    pub exercises_code: bool,
    /// The first name of each call, and its node.
    pub calls: Vec<(&'a str, Node<'a>)>,
}

/// Analyses the function body `body`.
pub fn analyze_body<'a>(body: Node<'a>, source: &SourceText<'a>) -> BodyAnalysis<'a> {
    let mut analysis = BodyAnalysis::default();
    let statements = list_statements(body);
    if let [first, _, ..] = statements[..]
        && matches!(source.node_text(first).trim_end_matches(';'), "return" | "return Ok(())")
    {
        analysis.skips.push(source.source_line(first));
    }

    // An import can fail, and is all that some tests do.
    let mut has_import = false;
    let mut suppressed_end = 0;
    walk_syntax_tree(body, |node| {
        if node.kind() == "try_statement" && suppresses_failures(node, source) {
            let end = node.child_by_field_name("body").map_or(0, |child| child.end_byte());
            suppressed_end = suppressed_end.max(end);
        }
        if let Some(ineffective) = find_ineffective_block(node, source) {
            suppressed_end = suppressed_end.max(ineffective.end_byte());
        }
        has_import |= node.kind().starts_with("import_");

        let assertion_count = analysis.assertions.len();
        let exercised_code = analysis.exercises_code;
        let should_descend = analysis.visit_node(node, source);
        if node.start_byte() < suppressed_end {
            analysis.assertions[assertion_count..]
                .iter_mut()
                .for_each(|assertion| assertion.is_constant = true);
            analysis.exercises_code = exercised_code;
        }
        should_descend
    });

    if !analysis.exercises_code && !has_import && is_self_contained(body, source) {
        analysis.assertions.iter_mut().for_each(|assertion| assertion.is_constant = true);
    }
    analysis.exercises_code |= has_import && analysis.assertions.is_empty();
    analysis
}

impl<'a> BodyAnalysis<'a> {
    /// Records `node` and returns whether to visit its children.
    fn visit_node(&mut self, node: Node<'a>, source: &SourceText<'a>) -> bool {
        match node.kind() {
            "assert_statement" => {
                let tokens = source.tokenize(node);
                let parts = split_top_level(tokens.get(1..).unwrap_or_default(), &[",", ":", ";"]);
                let mut clauses =
                    parts.first().map_or_else(Vec::new, |part| parse_condition(part, false));

                // `assert (a == b, "why")` asserts a pair, which is always true.
                let is_pair = node.named_child(0).is_some_and(|child| child.kind() == "tuple");
                clauses.iter_mut().flatten().for_each(|(_, is_constant)| *is_constant |= is_pair);
                self.record_assertions(node, source, clauses);
                false
            }
            "if_statement" | "if_expression" => {
                self.visit_guard(node, source);
                true
            }
            "raise_statement"
            | "throw_statement"
            | "new_expression"
            | "object_creation_expression"
            | "jsx_element"
            | "jsx_self_closing_element"
            | "struct_expression" => {
                self.exercises_code = true;
                true
            }
            "call" | "call_expression" | "method_invocation" | "macro_invocation" => {
                self.visit_call(node, source)
            }
            "expression_statement" if is_missing_matcher(node, source) => {
                let mut clauses = build_delegated_assertion("expect", &[]);
                clauses.iter_mut().flatten().for_each(|(_, is_constant)| *is_constant = true);
                self.record_assertions(node, source, clauses);
                false
            }
            "expression_statement" if source.node_text(node).starts_with("expect(") => {
                self.visit_call(node, source)
            }
            _ => true,
        }
    }

    /// Records a guard such as `if got != want { t.Errorf(…) }` as an assertion.
    fn visit_guard(&mut self, node: Node<'a>, source: &SourceText<'a>) {
        let sides = ["condition", "consequence"].map(|field| node.child_by_field_name(field));
        let [Some(condition), Some(consequence)] = sides else { return };

        // `if err != nil` belongs to the preceding call, and changes with its signature.
        let is_error_check = source.node_text(condition).replace(' ', "") == "err!=nil";
        if !is_error_check
            && list_statements(consequence)
                .into_iter()
                .any(|child| is_failing_statement(child, source))
        {
            self.record_assertions(
                condition,
                source,
                parse_condition(&source.tokenize(condition), true),
            );
        }
    }

    fn visit_call(&mut self, node: Node<'a>, source: &SourceText<'a>) -> bool {
        // A call with a long closure is no assertion, and would be tokenized repeatedly.
        const MAX_CALL_BYTES: usize = 4000;
        if node.byte_range().len() > MAX_CALL_BYTES
            && !source.node_text(node).starts_with(['e', 'a'])
        {
            self.exercises_code = true;
            return true;
        }

        let tokens = source.tokenize(node);
        if let Some(clauses) = parse_assertion_call(&tokens) {
            self.record_assertions(node, source, clauses);
            return false;
        }

        let segments = parse_call_chain(&tokens);
        let Some((first, last)) = segments.first().zip(segments.last()) else { return true };
        let is_framework = is_in_word_list(
            first.name,
            "pytest unittest self t b this test it ctx context Assumptions",
        );
        if is_in_word_list(last.name, SKIP_CALLS)
            && (is_framework && segments.len() == 2 || segments.len() == 1)
        {
            self.skips.push(source.source_line(node));
            return false;
        }

        let is_trivial = is_in_word_list(last.name, TRIVIAL_CALLS)
            && !is_in_word_list(first.name, "self this")
            && (segments.len() == 1
                || !segments.iter().rev().skip(1).any(|segment| segment.arguments.is_some()))
            || is_in_word_list(first.name, "sys console");
        self.exercises_code |= !is_trivial;
        self.calls.push((if is_framework { last.name } else { first.name }, node));
        true
    }

    /// Records one assertion at `node` for each non-empty clause in `clauses`.
    pub fn record_assertions(
        &mut self,
        node: Node,
        source: &SourceText,
        clauses: Vec<Vec<ParsedPredicate>>,
    ) {
        for alternatives in clauses.into_iter().filter(|alternatives| !alternatives.is_empty()) {
            let parts = alternatives
                .iter()
                .flat_map(|(predicate, _)| [&predicate.subject, &predicate.expected]);
            self.assertions.push(Assertion {
                source_line: source.source_line(node),
                word_hashes: hash_identifiers(parts.map(String::as_str)),
                is_constant: alternatives.iter().any(|(_, is_constant)| *is_constant),
                alternatives: alternatives.into_iter().map(|(predicate, _)| predicate).collect(),
            });
        }
    }
}

/// Returns the sorted, distinct hashes of the identifiers in `texts`.
pub fn hash_identifiers<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<ShortHash> {
    let mut hashes: Vec<ShortHash> =
        texts.flat_map(split_identifiers).map(ShortHash::from_word_unstable).collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

/// Returns the statements of `block`, without docstrings.
pub fn list_statements(block: Node<'_>) -> Vec<Node<'_>> {
    let is_documentation = |child: &Node| {
        child.named_child(0).is_some_and(is_string_node) && child.kind() == "expression_statement"
    };
    match list_named_children(block).as_slice() {
        _ if !block.kind().ends_with("block") && block.kind() != "statement_list" => vec![block],
        [list] if list.kind() == "statement_list" => list_statements(*list),
        statements => statements.iter().copied().filter(|child| !is_documentation(child)).collect(),
    }
}

fn is_failing_statement(statement: Node, source: &SourceText) -> bool {
    let mut names = split_identifiers(source.node_text(statement));
    let first = names.next().unwrap_or_default();
    let second = names.next().unwrap_or_default();

    is_in_word_list(first, "raise throw fail panic")
        || is_in_word_list(first, "t b tb pytest self assert")
            && is_in_word_list(second, FAIL_CALLS)
}

/// Returns the body of `if False` or of `with suppress(AssertionError)`.
fn find_ineffective_block<'a>(node: Node<'a>, source: &SourceText) -> Option<Node<'a>> {
    let (head, body) = match node.kind() {
        "if_statement" | "if_expression" => (node.child_by_field_name("condition")?, "consequence"),
        "with_statement" => (node.named_child(0)?, "body"),
        _ => return None,
    };

    let head = source.node_text(head).trim_start_matches("contextlib.");
    let is_ineffective =
        is_in_word_list(head, "False false (false) suppress(AssertionError) suppress(Exception)");
    node.child_by_field_name(body).filter(|_| is_ineffective)
}

/// Returns whether `statement` compares nothing, as in `expect(x);` or `expect(x).toBe;`.
fn is_missing_matcher(statement: Node, source: &SourceText) -> bool {
    let Some(expression) =
        statement.named_child(0).filter(|child| source.node_text(*child).starts_with("expect("))
    else {
        return false;
    };
    let part = |field| expression.child_by_field_name(field).map(|child| source.node_text(child));

    let is_uncalled = part("property").and_then(|name| name.strip_prefix("to"));
    part("function") == Some("expect")
        && expression.kind() == "call_expression"
        && expression
            .child_by_field_name("arguments")
            .is_some_and(|child| child.named_child_count() == 1)
        || is_uncalled.is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

/// Returns whether a handler catches every error, including assertion failures, and continues.
fn suppresses_failures(try_statement: Node, source: &SourceText) -> bool {
    list_named_children(try_statement).any(|handler| is_suppressing_handler(handler, source))
}

/// Returns whether `handler` catches every error and neither reports nor stores it.
fn is_suppressing_handler(handler: Node, source: &SourceText) -> bool {
    let tokens = source.tokenize(handler);
    let catches_all = match (handler.kind(), tokens.get(1).map(|token| token.text)) {
        ("except_clause", Some(caught)) => {
            is_in_word_list(caught, ": Exception BaseException AssertionError")
        }
        ("catch_clause", _)
            if list_named_children(handler).any(|child| child.kind() == "block") =>
        {
            tokens.iter().any(|token| is_in_word_list(token.text, "Throwable AssertionError"))
        }
        (kind, _) => kind == "catch_clause",
    };

    // A value that the handler stores or returns may be asserted later.
    let handles_error = |token: &SyntaxToken| {
        is_in_word_list(token.text, "= return append push")
            || token.kind != SyntaxTokenKind::Literal
                && contains_any_word(token.text, "raise throw assert expect fail skip done reject")
    };
    catches_all && !tokens.iter().any(handles_error)
}

/// Returns whether `body` uses only its local values, and so no code under test.
fn is_self_contained(body: Node, source: &SourceText) -> bool {
    const FRAMEWORK: &str = "self t expect assert require assert_eq assert_ne assertEquals \
        assertTrue assertFalse assertThat Assertions";
    let tokens = source.tokenize(body);
    let before = |index: usize| index.checked_sub(1).map_or("", |index| tokens[index].text);
    let after = |index: usize| tokens.get(index + 1).map_or("", |token| token.text);

    let names =
        || (0..tokens.len()).filter(|&index| tokens[index].kind == SyntaxTokenKind::Identifier);
    let is_bound = |index: &usize| {
        is_in_word_list(after(*index), "= :=") && before(*index) != "." || before(*index) == "for"
    };
    let local_names: HashSet<&str> =
        names().filter(is_bound).map(|index| tokens[index].text).collect();

    let is_local = |index: usize| {
        let name = tokens[index].text;
        let is_attribute =
            before(index) == "." && (before(index - 1) != "self" || name.starts_with("assert"));
        let is_builtin =
            before(index) != "." && after(index) == "(" && is_in_word_list(name, TRIVIAL_CALLS);
        local_names.contains(name) || is_attribute || is_builtin || is_in_word_list(name, FRAMEWORK)
    };
    !local_names.is_empty() && names().all(is_local)
}
