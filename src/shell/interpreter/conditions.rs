//! Evaluates conditions that filter a loop's file names, such as `[[ $file == *.tmp ]]`.
//!
//! A branch that is unreachable for the variable's value is still evaluated, with that variable
//! unknown, so literal paths in the branch are always checked.

use brush_parser::ast::{
    BinaryPredicate, CaseItem, Command, CommandPrefixOrSuffixItem as Item, CompoundList,
    ExtendedTestExpr, IoRedirect, Pipeline, Word,
};

use super::expand::matches_shell_pattern;
use super::grep::{RegexDialect, VALUED_OPTIONS, compile_regex, filter_with_grep};
use super::{PredictedOutput, ShellInterpreter};
use crate::shell::arguments::ParsedArguments;
use crate::shell::side_effect::UNKNOWN_VALUE;

/// The result of a test of one variable whose value is known.
pub struct VariableTest {
    name: String,
    is_true: bool,
}

impl ShellInterpreter<'_> {
    /// Evaluates `branch`, which runs only if the result of `test` is `expected`.
    pub(super) fn eval_branch(
        &mut self,
        test: Option<&VariableTest>,
        expected: bool,
        branch: impl FnOnce(&mut Self) -> PredictedOutput,
    ) -> PredictedOutput {
        let Some(test) = test.filter(|test| test.is_true != expected) else { return branch(self) };

        let value = self.scope.variables.insert(test.name.clone(), UNKNOWN_VALUE.to_owned());
        let output = branch(self);
        self.scope.variables.extend(value.map(|value| (test.name.clone(), value)));
        output
    }

    /// Evaluates the condition of an `if`, provided that it is a single pipeline.
    pub(super) fn predict_condition(&self, condition: &CompoundList) -> Option<VariableTest> {
        match condition.0.as_slice() {
            [item] if item.0.additional.is_empty() => self.predict_pipeline_test(&item.0.first),
            _ => None,
        }
    }

    /// Evaluates `[[ $name OPERATOR pattern ]]`, `echo "$name" | grep …` or `grep … <<< "$name"`.
    pub(super) fn predict_pipeline_test(&self, pipeline: &Pipeline) -> Option<VariableTest> {
        let test = match pipeline.seq.as_slice() {
            [Command::ExtendedTest(test, _)] => self.predict_test_expression(&test.expr),
            [grep] => self.predict_grep_test(grep, None),
            [Command::Simple(echo), grep] if echo.word_or_name.as_ref()?.value == "echo" => {
                let [Item::Word(subject)] = echo.suffix.as_ref()?.0.as_slice() else { return None };
                self.predict_grep_test(grep, Some(subject))
            }
            _ => None,
        }?;
        Some(VariableTest { is_true: test.is_true != pipeline.bang, ..test })
    }

    /// Evaluates whether `subject` selects the last of `items`, which are the arms of a `case` so
    /// far. No arm may fall through.
    pub(super) fn predict_case_arm(
        &self,
        subject: &Word,
        items: &[CaseItem],
    ) -> Option<VariableTest> {
        self.test_variable(subject, |value| {
            for (index, item) in items.iter().enumerate() {
                for pattern in &item.patterns {
                    if matches_glob(pattern, value)? {
                        return Some(index + 1 == items.len());
                    }
                }
            }
            Some(false)
        })
    }

    fn predict_test_expression(&self, expression: &ExtendedTestExpr) -> Option<VariableTest> {
        let ExtendedTestExpr::BinaryTest(predicate, subject, pattern) = expression else {
            return None;
        };
        self.test_variable(subject, |value| match predicate {
            BinaryPredicate::StringExactlyMatchesPattern => matches_glob(pattern, value),
            BinaryPredicate::StringDoesNotExactlyMatchPattern => {
                matches_glob(pattern, value).map(|is_match| !is_match)
            }
            BinaryPredicate::StringMatchesRegex if !pattern.value.contains(['"', '\'', '`']) => {
                let source = &pattern.value;
                let has_expansion = source.trim_end_matches('$').contains('$');
                let regex = compile_regex(source, RegexDialect::Extended)?;
                (!has_expansion).then(|| regex.is_match(value))
            }
            _ => None,
        })
    }

    fn predict_grep_test<'w>(
        &self,
        command: &'w Command,
        mut subject: Option<&'w Word>,
    ) -> Option<VariableTest> {
        let Command::Simple(command) = command else { return None };
        let program = &command.word_or_name.as_ref().filter(|word| word.value.ends_with("grep"))?;

        let mut words = Vec::new();
        for item in &command.suffix.as_ref()?.0 {
            match item {
                Item::IoRedirect(IoRedirect::HereString(_, word)) => subject = Some(word),
                Item::Word(word) => words.push(parse_literal(&word.value)?),
                _ => return None,
            }
        }

        // A second operand is a file, which is searched instead of the variable.
        let arguments = ParsedArguments::new(&words, VALUED_OPTIONS);
        if arguments.operands.len() != usize::from(!arguments.has_option(&["-e", "--regexp"])) {
            return None;
        }
        self.test_variable(subject?, |value| {
            Some(!filter_with_grep(&program.value, &words, value)?.is_empty())
        })
    }

    /// Applies `predicate` to the value of `subject`, which must be one variable that is known.
    fn test_variable(
        &self,
        subject: &Word,
        predicate: impl FnOnce(&str) -> Option<bool>,
    ) -> Option<VariableTest> {
        let name = subject.value.trim_matches('"').strip_prefix('$')?.trim_matches(['{', '}']);
        let value =
            self.scope.variables.get(name).filter(|value| !value.contains(UNKNOWN_VALUE))?;
        Some(VariableTest { name: name.to_owned(), is_true: predicate(value)? })
    }
}

/// Returns `word` without its quotes, unless it has an expansion.
fn parse_literal(word: &str) -> Option<String> {
    let is_single_quoted = word.starts_with('\'') && word[1..].find('\'') == Some(word.len() - 2);
    let has_expansion = word.trim_end_matches(['$', '"']).contains(['$', '`']);
    (is_single_quoted || !has_expansion).then(|| shlex::split(word)?.pop())?
}

/// Returns whether `value` matches `pattern`, unless that has quotes, expansions or classes.
fn matches_glob(pattern: &Word, value: &str) -> Option<bool> {
    let is_plain = !pattern.value.contains(['$', '`', '"', '\'', '\\', '(', '[', '{', '~']);
    is_plain.then(|| matches_shell_pattern(&pattern.value, value))
}
