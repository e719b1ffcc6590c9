//! Recognizes the assertions of common test libraries by the shape of the call.

use super::outline::{AssertionPredicate, PredicateKind};
use super::predicates::{
    ParsedPredicate, build_equality_predicate, build_membership_predicates, build_predicate,
    build_truthiness_predicate, classify_matcher, is_constant_expression, parse_condition,
};
use super::tokens::{CallSegment, SyntaxToken, normalize_tokens, parse_call_chain};
use crate::util::words::{contains_any_word, is_in_word_list, split_name_words};

/// A conjunction of clauses, each a disjunction of predicates.
type PredicateClauses = Vec<Vec<ParsedPredicate>>;

/// Parses the call in `tokens`, or returns `None` if it is not an assertion.
pub fn parse_assertion_call(tokens: &[SyntaxToken]) -> Option<PredicateClauses> {
    let segments = parse_call_chain(tokens);
    let is_entry_point = |segment: &CallSegment| {
        segment.arguments.is_some()
            && is_in_word_list(segment.name, "expect assertThat assert_that soft poll")
    };

    // `value.expect("why")` only unwraps, and `request.expect(200)` checks a status.
    match segments
        .iter()
        .take(2)
        .position(is_entry_point)
        .filter(|index| index + 1 < segments.len())
    {
        Some(index)
            if index == 0 || is_in_word_list(segments[0].name, "expect Assertions chai softly") =>
        {
            Some(parse_matcher_chain(&segments[index], &segments[index + 1..]))
        }
        _ => parse_assert_function(&segments),
    }
}

/// Parses a chain such as `expect(subject).not.toBe(expected)`.
fn parse_matcher_chain(opening: &CallSegment, matchers: &[CallSegment]) -> PredicateClauses {
    let subject = opening.arguments.iter().flatten().next().copied().unwrap_or_default();
    let is_negated = matchers.iter().any(|segment| contains_any_word(segment.name, "not"));

    let parse_segment = |segment: &CallSegment| parse_matcher(segment, subject, is_negated);

    let is_matcher = |segment: &&CallSegment| {
        segment.arguments.is_some() && !is_in_word_list(segment.name, "as describedAs")
    };
    let called: PredicateClauses = matchers.iter().filter(is_matcher).map(parse_segment).collect();
    // Chai's `to.be.true` calls nothing.
    if called.is_empty() {
        matchers.last().map(parse_segment).into_iter().collect()
    } else {
        called
    }
}

/// Returns the alternatives that the matcher `segment` accepts for `subject`.
fn parse_matcher(
    segment: &CallSegment,
    subject: &[SyntaxToken],
    is_negated: bool,
) -> Vec<ParsedPredicate> {
    let expected = segment.arguments.iter().flatten().next().copied().unwrap_or_default();
    let is_loose = expected.iter().any(|token| is_in_word_list(token.text, "any anything"));
    let is_partial = expected.iter().any(|token| token.text.ends_with("Containing"));

    match classify_matcher(segment.name, !expected.is_empty()) {
        PredicateKind::Partial if contains_any_word(segment.name, "contain contains include") => {
            build_membership_predicates(expected, subject, is_negated)
        }
        PredicateKind::Exact if contains_any_word(segment.name, "true false") => {
            vec![build_truthiness_predicate(
                subject,
                contains_any_word(segment.name, "false") ^ is_negated,
            )]
        }
        PredicateKind::Exact if is_loose && expected.len() < 8 => {
            vec![build_predicate(subject, PredicateKind::Weak, &[])]
        }
        PredicateKind::Exact if is_partial => {
            vec![build_predicate(subject, PredicateKind::Partial, expected)]
        }
        PredicateKind::Exact
            if !expected.is_empty() && segment.name.len() < "toHaveBeenCalled".len() =>
        {
            vec![build_equality_predicate(subject, expected, is_negated)]
        }
        PredicateKind::Exact if is_negated => {
            vec![build_predicate(subject, PredicateKind::Weak, &[])]
        }
        PredicateKind::Weak if is_negated => {
            vec![build_predicate(subject, PredicateKind::Exact, &[])]
        }
        kind => vec![build_predicate(subject, kind, expected)],
    }
}

/// Parses `assertEqual(a, b)`, `assert.equal(a, b)`, `require.Equal(t, a, b)` or `assert!(a)`.
fn parse_assert_function(segments: &[CallSegment]) -> Option<PredicateClauses> {
    let segment = segments.last()?;
    let name = segment.name;
    let mut arguments = segment.arguments.as_deref()?;
    let is_of_library = segments.len() > 1 && is_in_word_list(segments[0].name, "assert require");
    let has_assertion_name =
        contains_any_word(name, "assert") || is_in_word_list(name, "raises warns");

    if !is_of_library && !has_assertion_name {
        let first = split_name_words(name).next()?.text;
        let is_helper = is_in_word_list(&first, "expect verify should") && name != "expect";
        let is_check = is_helper
            || segments
                .iter()
                .any(|segment| is_in_word_list(segment.name, "should andExpect verify"));
        return is_check.then(|| build_delegated_assertion(name, arguments));
    }
    if let [[SyntaxToken { text: "t", .. }], rest @ ..] = arguments {
        arguments = rest;
    }

    let has = |list| contains_any_word(name, list);
    let is_negated = contains_any_word(name, "not ne no");
    let clause = match arguments {
        _ if has("called awaited call calls") => {
            let kind = if is_negated { PredicateKind::Exact } else { classify_matcher(name, true) };
            let (predicate, _) = build_predicate(segment.receiver, kind, &arguments.concat());
            vec![(predicate, false)]
        }
        [error, ..] if has("raises raise throws rejects warns panics") => {
            vec![parse_raises_assertion(error)]
        }
        [condition, more @ ..] if has("true ok false") || name.ends_with("assert") => {
            // JUnit 4 takes its message first.
            let is_message = condition.len() == 1 && condition[0].text.starts_with('"');
            let condition = more.first().filter(|_| is_message).unwrap_or(condition);
            return Some(parse_condition(condition, has("false") ^ is_negated));
        }
        [subject, ..] if has("none null nil empty error") => {
            let is_weak = is_negated ^ (name == "Error");
            vec![build_predicate(
                subject,
                if is_weak { PredicateKind::Weak } else { PredicateKind::Exact },
                &[],
            )]
        }
        [item, collection, ..] if name.ends_with("In") => {
            build_membership_predicates(item, collection, is_negated)
        }
        [left, right, ..]
            if has("equal equals eq ne same is len") && !has("instance greater less almost") =>
        {
            vec![build_equality_predicate(left, right, is_negated)]
        }
        [subject, expected, ..] if classify_matcher(name, true) != PredicateKind::Exact => {
            vec![build_predicate(subject, classify_matcher(name, true), expected)]
        }
        _ => return Some(build_delegated_assertion(name, arguments)),
    };
    Some(vec![clause])
}

fn parse_raises_assertion(error: &[SyntaxToken]) -> ParsedPredicate {
    let is_any = error
        .first()
        .is_some_and(|token| is_in_word_list(token.text, "Exception BaseException Throwable"));
    let kind = if is_any { PredicateKind::Weak } else { PredicateKind::Exact };
    let expected = if is_constant_expression(error) || error.len() <= 5 {
        normalize_tokens(error)
    } else {
        String::new()
    };

    (AssertionPredicate { subject: "what is raised".to_owned(), kind, expected }, false)
}

/// Returns the assertion for a call to the helper `name`, whose checks are not analysed.
pub fn build_delegated_assertion(name: &str, arguments: &[&[SyntaxToken]]) -> PredicateClauses {
    let expected = normalize_tokens(&arguments.concat());
    vec![vec![(
        AssertionPredicate { subject: name.to_owned(), kind: PredicateKind::Delegated, expected },
        false,
    )]]
}
