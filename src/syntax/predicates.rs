//! Parses conditions and matchers into assertion predicates.

use super::outline::{AssertionPredicate, PredicateKind};
use super::tokens::{
    CallSegment, SyntaxToken, SyntaxTokenKind, find_top_level_indexes, normalize_tokens,
    parse_call_chain, split_top_level, strip_brackets,
};
use crate::util::words::{contains_any_word, is_in_word_list};

/// A predicate, and whether it holds regardless of the code under test.
pub type ParsedPredicate = (AssertionPredicate, bool);

/// Parses `tokens` into a conjunction of clauses, each a disjunction of predicates. If `negated`,
/// `tokens` is the failure condition.
pub fn parse_condition(tokens: &[SyntaxToken], negated: bool) -> Vec<Vec<ParsedPredicate>> {
    let mut conjunctions = ["and", "&&"];
    let mut disjunctions = ["or", "||"];
    if negated {
        (conjunctions, disjunctions) = (disjunctions, conjunctions);
    }

    let tokens = strip_parentheses(tokens);
    let parts = if split_top_level(tokens, &disjunctions).len() > 1 {
        vec![tokens]
    } else {
        split_top_level(tokens, &conjunctions)
    };
    let parse_alternatives = |part| {
        split_top_level(strip_parentheses(part), &disjunctions)
            .into_iter()
            .flat_map(|alternative| parse_comparison(alternative, negated))
    };
    parts.into_iter().map(|part| parse_alternatives(part).collect()).collect()
}

fn strip_parentheses<'a, 'b>(mut tokens: &'a [SyntaxToken<'b>]) -> &'a [SyntaxToken<'b>] {
    while let Some(content) = strip_brackets(tokens).filter(|_| tokens[0].text == "(") {
        tokens = content;
    }
    tokens
}

fn parse_comparison(tokens: &[SyntaxToken], negated: bool) -> Vec<ParsedPredicate> {
    const OPERATORS: &[&str] =
        &["==", "===", "!=", "!==", "is", "is not", "in", "not in", "<", "<=", ">", ">="];

    let tokens = strip_parentheses(tokens);
    if let [SyntaxToken { text: "not" | "!", .. }, rest @ ..] = tokens {
        return parse_comparison(rest, !negated);
    }
    let Some(index) =
        find_top_level_indexes(tokens).find(|&index| OPERATORS.contains(&tokens[index].text))
    else {
        // `[200, 201].includes(status)` offers choices.
        return match parse_call_chain(tokens).pop() {
            Some(CallSegment { receiver, arguments: Some(item), .. })
                if item.len() == 1
                    && strip_brackets(receiver).is_some()
                    && is_constant_expression(receiver) =>
            {
                build_membership_predicates(item[0], receiver, negated)
            }
            _ => vec![build_truthiness_predicate(tokens, negated)],
        };
    };

    // `not in` and `is not` may be two tokens.
    let mut left = &tokens[..index];
    let operator = tokens[index].text;
    let mut right = &tokens[index + 1..];
    let mut is_negated = negated ^ (operator.starts_with('!') || operator.contains("not"));
    if let [rest @ .., SyntaxToken { text: "not", .. }] = left {
        (left, is_negated) = (rest, !is_negated);
    } else if let [SyntaxToken { text: "not", .. }, rest @ ..] = right {
        (right, is_negated) = (rest, !is_negated);
    }

    match operator {
        "in" | "not in" => build_membership_predicates(left, right, is_negated),
        "<" | "<=" | ">" | ">=" => {
            let is_lower = operator.starts_with('>') ^ is_negated ^ is_constant_expression(left);
            let (subject, bound) =
                if is_constant_expression(left) { (right, left) } else { (left, right) };
            let kind = if is_lower { PredicateKind::AtLeast } else { PredicateKind::AtMost };

            // No length is below zero.
            let is_length =
                subject.iter().any(|token| is_in_word_list(token.text, "len length size"));
            let is_vacuous =
                is_length && operator == ">=" && !is_negated && normalize_tokens(right) == "0";
            let (predicate, is_constant) = build_predicate(subject, kind, bound);
            vec![(predicate, is_constant || is_vacuous)]
        }
        _ => vec![build_equality_predicate(left, right, is_negated)],
    }
}

/// Returns the alternatives for `item in collection`: one per element of a literal collection.
pub fn build_membership_predicates(
    item: &[SyntaxToken],
    collection: &[SyntaxToken],
    is_negated: bool,
) -> Vec<ParsedPredicate> {
    match strip_brackets(collection).filter(|_| !is_negated && !is_constant_expression(item)) {
        Some(choices) => split_top_level(choices, &[","])
            .into_iter()
            .map(|choice| build_equality_predicate(item, choice, false))
            .collect(),
        None => vec![build_predicate(collection, PredicateKind::Partial, item)],
    }
}

/// Returns an equality predicate. Argument order varies, so the literal side is the expected one.
pub fn build_equality_predicate(
    left: &[SyntaxToken],
    right: &[SyntaxToken],
    is_negated: bool,
) -> ParsedPredicate {
    let is_expected = |side: &[SyntaxToken]| {
        is_constant_expression(side) || contains_any_word(&normalize_tokens(side), "want expected")
    };
    let (subject, expected) = if is_expected(left) && !is_constant_expression(right) {
        (right, left)
    } else {
        (left, right)
    };

    match normalize_tokens(expected).to_lowercase().as_str() {
        "true" if !is_constant_expression(subject) => {
            build_truthiness_predicate(subject, is_negated)
        }
        "false" if !is_constant_expression(subject) => {
            build_truthiness_predicate(subject, !is_negated)
        }
        _ => build_predicate(
            subject,
            if is_negated { PredicateKind::Weak } else { PredicateKind::Exact },
            expected,
        ),
    }
}

/// Returns the predicate that `tokens` is truthy, or falsy if `negated`.
pub fn build_truthiness_predicate(tokens: &[SyntaxToken], negated: bool) -> ParsedPredicate {
    let (predicate, is_constant) = classify_truthiness(tokens, negated);
    (predicate, is_constant && is_constant_expression(tokens))
}

fn classify_truthiness(tokens: &[SyntaxToken], negated: bool) -> ParsedPredicate {
    if let [SyntaxToken { kind: SyntaxTokenKind::Literal, text }] = tokens {
        let is_falsy = is_in_word_list(text, "false False 0 None null nil undefined");
        return (build_predicate(tokens, PredicateKind::Exact, &[]).0, is_falsy == negated);
    }

    let segments = parse_call_chain(tokens);
    let call = segments.last().and_then(|segment| Some((segment, segment.arguments.as_ref()?)));
    let Some((segment, arguments)) = call else {
        return build_predicate(tokens, PredicateKind::Weak, &[]);
    };

    match (classify_matcher(segment.name, true), &arguments[..]) {
        (PredicateKind::Partial, [container, part]) => {
            build_predicate(container, PredicateKind::Partial, part)
        }
        (PredicateKind::Partial, [part]) if !segment.receiver.is_empty() => {
            build_predicate(segment.receiver, PredicateKind::Partial, part)
        }
        (PredicateKind::Weak, []) => build_predicate(segment.receiver, PredicateKind::Weak, &[]),
        (PredicateKind::Weak, [subject, ..]) if segment.receiver.is_empty() => {
            build_predicate(subject, PredicateKind::Weak, &[])
        }
        (_, [other]) if contains_any_word(segment.name, "equals") => {
            build_equality_predicate(segment.receiver, other, negated)
        }
        _ => build_predicate(tokens, PredicateKind::BooleanCall, &[]),
    }
}

/// Returns the predicate kind that the matcher or method `name` implies.
pub fn classify_matcher(name: &str, has_arguments: bool) -> PredicateKind {
    const WEAK_WORDS: &str = "truthy falsy defined instance isinstance hasattr callable type some ok \
        any len bool exist exists present";
    const PARTIAL: &str = "contain contains containing include includes match matches in starts \
        startswith ends endswith property regex regexp close almost approx subset";

    let has = |list| contains_any_word(name, list);
    let is_counted = has("with times once");
    match () {
        () if has("greater above least") => PredicateKind::AtLeast,
        () if has("less below most") => PredicateKind::AtMost,
        () if has("snapshot") => PredicateKind::Exact,
        () if has(PARTIAL) && !has("document") => PredicateKind::Partial,
        () if has(WEAK_WORDS) && !has("called") || has("called awaited") && !is_counted => {
            PredicateKind::Weak
        }
        () if has("throw throws error err") && !has_arguments => PredicateKind::Weak,
        () => PredicateKind::Exact,
    }
}

/// Returns a predicate with normalized operands, and whether it is constant.
pub fn build_predicate(
    subject: &[SyntaxToken],
    kind: PredicateKind,
    expected: &[SyntaxToken],
) -> ParsedPredicate {
    let is_call = subject.iter().any(|token| token.text == "(");
    let is_tautology = kind == PredicateKind::Exact && !is_call && subject == expected;
    let is_constant =
        is_constant_expression(subject) && is_constant_expression(expected) || is_tautology;

    (
        AssertionPredicate {
            subject: normalize_tokens(subject),
            kind,
            expected: normalize_tokens(expected),
        },
        is_constant,
    )
}

/// Returns whether `tokens` contains no identifier.
pub fn is_constant_expression(tokens: &[SyntaxToken]) -> bool {
    tokens.iter().all(|token| token.kind != SyntaxTokenKind::Identifier)
}
