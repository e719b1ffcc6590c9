//! Walks the shell syntax tree in execution order.

use brush_parser::ast::{
    AndOr, AndOrList, AssignmentName, AssignmentValue, CaseClauseCommand, CaseItemPostAction,
    Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, ExtendedTestExpr,
    IfClauseCommand, IoFileRedirectKind as Direction, IoFileRedirectTarget as Target, IoRedirect,
    Pipeline, RedirectList, SeparatorOperator, SimpleCommand,
};
use brush_parser::{Parser, ParserOptions, Token};

use super::{MAX_NESTING_DEPTH, PredictedOutput, ShellInterpreter};
use crate::shell::programs::{SHELL_KEYWORDS, accepts_inline_code};
use crate::shell::side_effect::{SideEffect, UNKNOWN_VALUE};
use crate::util::text;

impl ShellInterpreter<'_> {
    /// Evaluates the script `text` with `input` as its stdin, and returns its predicted output.
    pub(super) fn eval_script(&mut self, text: &str, input: PredictedOutput) -> PredictedOutput {
        let Some(extracted) = self.heredocs.extract(text) else {
            return self.parse_and_eval(text, input);
        };

        let output = self.parse_and_eval(&extracted.text, input.clone());
        if self.heredocs.is_resolved(&extracted) {
            return output;
        }
        // The parser disagrees about what is a here-document, so the extracted text may be code.
        self.parse_and_eval(text, input)
    }

    fn parse_and_eval(&mut self, text: &str, input: PredictedOutput) -> PredictedOutput {
        self.run_nested(|shell| {
            if shell.is_fast_path && shell.depth > 1 || exceeds_nesting_limit(text) {
                shell.set_depth_error();
                return None;
            }

            match Parser::new(text.as_bytes(), &ParserOptions::default()).parse_program() {
                Ok(program) => program
                    .complete_commands
                    .iter()
                    .map(|list| shell.eval_list(list, &input))
                    .reduce(concat_outputs)
                    .flatten(),
                Err(_) => shell.eval_unparsed_script(text),
            }
        })
    }

    /// Splits `text`, which the parser rejected, at separators and evaluates each part.
    fn eval_unparsed_script(&mut self, text: &str) -> PredictedOutput {
        self.effects.push(SideEffect::Unknown);
        for piece in
            text.replace(">|", ">").replace('>', " > ").split([';', '&', '|', '\n', '(', ')', '`'])
        {
            let words = piece
                .split_whitespace()
                .map(|word| word.replace(['"', '\''], ""))
                .skip_while(|word| SHELL_KEYWORDS.contains(&word.as_str()));

            let words: Vec<String> =
                words.flat_map(|word| self.expand_to_fields(&word.replace("$(", ""))).collect();
            let mut parts = words.split(|word| word == ">");
            let mut command = parts.next().unwrap_or_default().to_vec();
            for (target, rest) in parts.filter_map(<[String]>::split_first) {
                self.record_effect(SideEffect::Write, target);
                command.extend_from_slice(rest);
            }

            let assignments: Vec<(String, String)> = command
                .iter()
                .map_while(|word| word.split_once('='))
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect();
            let command = &command[assignments.len()..];
            self.scope.variables.extend(assignments);

            // Without a syntax tree, the extent of inline code and the piped input are unknown.
            let is_code = command
                .first()
                .is_some_and(|program| accepts_inline_code(program) || program == "xargs");
            self.effects.extend(is_code.then(|| SideEffect::OpaqueScript(text.to_owned())));
            self.eval_argv(command, &None);
        }

        None
    }

    fn eval_list(&mut self, list: &CompoundList, input: &PredictedOutput) -> PredictedOutput {
        let outputs = list.0.iter().map(|item| {
            if matches!(item.1, SeparatorOperator::Async) {
                self.effects.push(SideEffect::Background);
            }
            self.eval_and_or(&item.0, input)
        });
        outputs.reduce(concat_outputs).flatten()
    }

    fn eval_and_or(&mut self, list: &AndOrList, input: &PredictedOutput) -> PredictedOutput {
        let mut output = self.eval_pipeline(&list.first, input);
        let Some(second) = list.additional.first() else { return output };

        // The first pipeline guards those that follow it, until the operator changes.
        let mut test = self.predict_pipeline_test(&list.first);
        let expected = matches!(second, AndOr::And(_));
        for next in &list.additional {
            test = test.filter(|_| matches!(next, AndOr::And(_)) == expected);
            let (AndOr::And(pipeline) | AndOr::Or(pipeline)) = next;
            let next_output = self
                .eval_branch(test.as_ref(), expected, |shell| shell.eval_pipeline(pipeline, input));
            output = concat_outputs(output, next_output);
        }
        output
    }

    fn eval_pipeline(&mut self, pipeline: &Pipeline, input: &PredictedOutput) -> PredictedOutput {
        match pipeline.seq.as_slice() {
            [command] => self.eval_command(command, input.clone()),
            stages => stages.iter().fold(input.clone(), |piped, stage| {
                self.run_in_subshell(|shell| shell.eval_command(stage, piped))
            }),
        }
    }

    fn eval_command(&mut self, command: &Command, mut input: PredictedOutput) -> PredictedOutput {
        let mut apply_redirects = |shell: &mut Self, redirects: &Option<RedirectList>| {
            for redirect in redirects.iter().flat_map(|list| &list.0) {
                shell.eval_redirect(redirect, &mut input);
            }
            input.clone()
        };

        match command {
            Command::Simple(simple) => self.eval_simple_command(simple, input),
            Command::Compound(compound, redirects) => {
                let input = apply_redirects(self, redirects);
                self.eval_compound(compound, &input)
            }
            Command::Function(function) => {
                let input = apply_redirects(self, &function.body.1);
                self.run_in_subshell(|shell| shell.eval_compound(&function.body.0, &input));
                self.functions.insert(function.fname.value.clone(), function.body.0.clone());
                None
            }
            Command::ExtendedTest(test, redirects) => {
                apply_redirects(self, redirects);
                self.expand_test_operands(&test.expr);
                None
            }
        }
    }

    fn expand_test_operands(&mut self, test: &ExtendedTestExpr) {
        match test {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                [left, right].into_iter().for_each(|side| self.expand_test_operands(side))
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                self.expand_test_operands(inner)
            }
            ExtendedTestExpr::UnaryTest(_, word) => _ = self.expand_to_string(&word.value),
            ExtendedTestExpr::BinaryTest(_, left, right) => {
                [left, right].into_iter().for_each(|word| _ = self.expand_to_string(&word.value))
            }
        }
    }

    /// Evaluates the group, subshell, loop or conditional `compound`.
    pub(super) fn eval_compound(
        &mut self,
        compound: &CompoundCommand,
        input: &PredictedOutput,
    ) -> PredictedOutput {
        self.run_nested(|shell| {
            let initial_cwds = shell.scope.possible_cwds.clone();
            match compound {
                CompoundCommand::BraceGroup(group) => return shell.eval_list(&group.list, input),
                CompoundCommand::Subshell(group) => {
                    return shell.run_in_subshell(|shell| shell.eval_list(&group.list, input));
                }
                CompoundCommand::Coprocess(coprocess) => {
                    return shell
                        .run_in_subshell(|shell| shell.eval_command(&coprocess.body, None));
                }
                CompoundCommand::Arithmetic(arithmetic) => {
                    return shell.expand_heredoc(&arithmetic.expr.value).and(None);
                }
                CompoundCommand::ForClause(clause) => {
                    let mut values: Vec<String> = clause
                        .values
                        .iter()
                        .flatten()
                        .flat_map(|word| shell.expand_to_fields(&word.value))
                        .collect();

                    // Reduce a long list to its first values and those that may be protected.
                    if values.len() > 64 {
                        let rest = values.split_off(8);
                        values.extend(
                            rest.into_iter()
                                .filter(|value| {
                                    value.contains("countersign")
                                        || value.starts_with('.') && !value.starts_with("./")
                                })
                                .take(64),
                        );
                    }

                    values.extend(values.is_empty().then(|| UNKNOWN_VALUE.to_owned()));
                    for value in values {
                        shell.scope.variables.insert(clause.variable_name.clone(), value);
                        shell.eval_list(&clause.body.list, input);
                    }
                    return None;
                }
                CompoundCommand::ArithmeticForClause(clause) => {
                    _ = shell.eval_list(&clause.body.list, input)
                }
                CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                    // As in `ls | while read file`: evaluate the body once per known line.
                    let lines: Vec<PredictedOutput> = input
                        .iter()
                        .flat_map(|text| text.lines().take(64))
                        .map(|line| Some(line.to_owned()))
                        .collect();

                    for line in lines.iter().chain(lines.is_empty().then_some(&None)) {
                        shell.eval_list(&clause.0, line);
                        shell.eval_list(&clause.1.list, &None);
                    }
                    return None;
                }
                CompoundCommand::CaseClause(clause) => shell.eval_case(clause, input),
                CompoundCommand::IfClause(clause) => shell.eval_if(clause, input),
            }

            // Any branch may be skipped, so the initial directories remain candidates.
            shell.add_possible_cwds(initial_cwds);
            None
        })
    }

    fn eval_case(&mut self, clause: &CaseClauseCommand, input: &PredictedOutput) {
        self.expand_to_string(&clause.value.value);
        let falls_through = clause
            .cases
            .iter()
            .any(|item| !matches!(item.post_action, CaseItemPostAction::ExitCase));

        for (index, item) in clause.cases.iter().enumerate() {
            let Some(body) = &item.cmd else { continue };
            let test = self.predict_case_arm(&clause.value, &clause.cases[..=index]);
            let test = test.filter(|_| !falls_through);
            self.eval_branch(test.as_ref(), true, |shell| shell.eval_list(body, input));
        }
    }

    fn eval_if(&mut self, clause: &IfClauseCommand, input: &PredictedOutput) {
        self.eval_list(&clause.condition, input);
        let test = self.predict_condition(&clause.condition);
        self.eval_branch(test.as_ref(), true, |shell| shell.eval_list(&clause.then, input));

        for else_clause in clause.elses.iter().flatten() {
            for list in else_clause.condition.iter().chain([&else_clause.body]) {
                self.eval_branch(test.as_ref(), false, |shell| shell.eval_list(list, input));
            }
        }
    }

    fn eval_simple_command(
        &mut self,
        simple: &SimpleCommand,
        mut input: PredictedOutput,
    ) -> PredictedOutput {
        let mut words: Vec<String> = Vec::new();
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            self.eval_command_item(item, &mut Vec::new(), &mut input);
        }
        words
            .extend(simple.word_or_name.iter().flat_map(|name| self.expand_to_fields(&name.value)));
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.eval_command_item(item, &mut words, &mut input);
        }
        self.eval_argv(&words, &input)
    }

    fn eval_command_item(
        &mut self,
        item: &Item,
        words: &mut Vec<String>,
        input: &mut PredictedOutput,
    ) {
        match item {
            Item::IoRedirect(redirect) => self.eval_redirect(redirect, input),
            Item::Word(word) => words.extend(self.expand_to_fields(&word.value)),
            Item::ProcessSubstitution(_, inner) => {
                *input = self
                    .run_in_subshell(|shell| shell.eval_list(&inner.list, &None))
                    .or(input.take());
                words.push("/dev/stdin".to_owned());
            }
            Item::AssignmentWord(assignment, _) => {
                let (AssignmentName::VariableName(name)
                | AssignmentName::ArrayElementName(name, _)) = &assignment.name;

                let value = match &assignment.value {
                    AssignmentValue::Scalar(word) => self.expand_to_string(&word.value),
                    AssignmentValue::Array(items) => items
                        .iter()
                        .flat_map(|(_, word)| self.expand_to_fields(&word.value))
                        .collect::<Vec<_>>()
                        .join(" "),
                };
                words.push(format!("{name}={value}"));

                let previous_value = self
                    .scope
                    .variables
                    .get(name)
                    .filter(|_| assignment.append)
                    .cloned()
                    .unwrap_or_default();
                self.scope.variables.insert(
                    name.clone(),
                    text::truncate_chars(&(previous_value + &value), 1 << 16),
                );
            }
        }
    }

    fn eval_redirect(&mut self, redirect: &IoRedirect, input: &mut PredictedOutput) {
        match redirect {
            IoRedirect::File(_, direction, Target::Filename(word) | Target::Duplicate(word)) => {
                for target in self.expand_to_fields(&word.value) {
                    match direction {
                        Direction::Read => {
                            self.record_effect(SideEffect::Read, &target);
                            *input = self.read_patch_file(&target);
                        }
                        Direction::DuplicateInput => {}
                        Direction::DuplicateOutput
                            if target
                                .trim_end_matches('-')
                                .bytes()
                                .all(|byte| byte.is_ascii_digit()) => {}
                        _ => self.record_effect(SideEffect::Write, &target),
                    }
                }
            }
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, inner)) => {
                *input = self.run_in_subshell(|shell| shell.eval_list(&inner.list, &None))
            }
            IoRedirect::File(_, _, Target::Fd(_)) => {}
            IoRedirect::OutputAndError(word, _) => self
                .expand_to_fields(&word.value)
                .iter()
                .for_each(|target| self.record_effect(SideEffect::Write, target)),
            IoRedirect::HereString(_, word) => *input = Some(self.expand_to_string(&word.value)),
            IoRedirect::HereDocument(_, heredoc) => {
                let body = self.heredocs.resolve(&heredoc.doc.value);
                *input = if heredoc.requires_expansion {
                    self.expand_heredoc(&body)
                } else {
                    Some(body)
                };
            }
        }
    }
}

fn concat_outputs(left: PredictedOutput, right: PredictedOutput) -> PredictedOutput {
    match (left, right) {
        (Some(left), Some(right)) if left.len() < 1 << 20 => Some(format!("{left}\n{right}")),
        (left, right) => left.or(right),
    }
}

/// Returns whether `text` is nested too deeply to parse. Expansions are counted in the raw text,
/// because the tokenizer itself recurses on them.
fn exceeds_nesting_limit(text: &str) -> bool {
    if text.len() < MAX_NESTING_DEPTH {
        return false;
    }

    let mut open_brackets: Vec<bool> = Vec::new();
    let mut expansion_depth = 0;

    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'(' | b'{' => {
                open_brackets.push(text.as_bytes()[..index].ends_with(b"$"));
                expansion_depth += usize::from(open_brackets.last() == Some(&true));
            }
            b')' | b'}' => expansion_depth -= usize::from(open_brackets.pop() == Some(true)),
            _ => {}
        }

        if expansion_depth > MAX_NESTING_DEPTH || open_brackets.len() > 25 * MAX_NESTING_DEPTH {
            return true;
        }
    }

    // This many expansions could overflow the stack even if the scan above misses their nesting.
    if text.matches("$(").count() + text.matches("${").count() > 4000 {
        return true;
    }

    let is_plain = text.len() < 200 && !text.contains(['(', '{']);
    let mut depth = 0usize;
    !is_plain
        && brush_parser::tokenize_str(text).unwrap_or_default().iter().any(|token| {
            let (Token::Operator(word, _) | Token::Word(word, _)) = token;
            match word.as_str() {
                "(" | "{" | "if" | "do" | "case" => depth += 1,
                ")" | "}" | "fi" | "done" | "esac" => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > MAX_NESTING_DEPTH
        })
}
