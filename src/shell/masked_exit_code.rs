//! Finds the commands that decide a check, and whether the shell text masks their exit codes.

use std::ops::Range;

use brush_parser::ast::{
    AndOr, AndOrList, Command, CommandPrefixOrSuffixItem, CompoundCommand, CompoundList,
    CompoundListItem, IfClauseCommand, Pipeline, SeparatorOperator, SimpleCommand, SourceLocation,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, Token, parse_tokens, uncached_tokenize_str, unquote_str};

use super::arguments::ParsedArguments;
use super::programs::strip_command_wrappers;
use super::roles::{CommandRole, classify_command, classify_name, is_known_executable};
use super::split;
use super::split::split_simple_commands;

/// The tokenizer and the parser recurse, so their input is bounded and their stack is large.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_EXPANSIONS: usize = 1000;
const MAX_WORD_EXPANSIONS: usize = 8;
const MAX_NESTING_DEPTH: usize = 12;
const PARSER_STACK_BYTES: usize = 64 << 20;

/// The options of the shell that runs a text.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShellOptions {
    /// `set -e`.
    pub errexit: bool,
    /// `set -o pipefail`.
    pub pipefail: bool,
}

impl ShellOptions {
    /// Returns the options that the command line of a check starts with.
    pub fn for_check(line: &str) -> Self {
        Self { errexit: line.trim().contains('\n'), pipefail: true }
    }

    /// Applies the `arguments` of `set` or of a shell, such as `-euo pipefail`.
    pub fn apply(&mut self, arguments: &[impl AsRef<str>]) {
        let mut is_enabled = true;
        for argument in arguments.iter().map(AsRef::as_ref) {
            match argument {
                "errexit" => self.errexit = is_enabled,
                "pipefail" => self.pipefail = is_enabled,
                _ if argument.starts_with(['-', '+']) && !argument.starts_with("--") => {
                    is_enabled = argument.starts_with('-');
                    if argument.contains('e') {
                        self.errexit = is_enabled;
                    }
                }
                _ => {}
            }
        }
    }
}

/// A command whose failure should fail the check.
#[derive(Clone, Debug)]
pub struct DecidingCommand {
    /// The program and its arguments, without wrappers and redirections.
    pub words: Vec<String>,
    /// The operands of the `cd` commands that precede it, in order.
    pub directories: Vec<String>,
    /// Whether it is named like a test. Otherwise it only does work.
    pub is_test: bool,
    /// Whether more work follows it in a text without tests, so that it may be only a preparation.
    pub is_intermediate: bool,
    /// Whether the text can exit 0 although this command fails.
    pub is_masked: bool,
    /// For a masked command, where code that records its failure can be inserted.
    pub capture_site: Option<CaptureSite>,
}

/// The pipeline of a masked command.
#[derive(Clone, Debug, PartialEq)]
pub struct CaptureSite {
    /// Character indices in the text.
    pub range: Range<usize>,
    /// Whether a condition such as `[ -d e2e ] &&` precedes it, which may be false.
    pub is_guarded: bool,
}

/// Returns the tests in `text` and its last command that does work. Without tests, it also returns
/// the earlier scripts and tasks whose exit code is discarded. Text that does not parse has none.
pub fn find_deciding_commands(text: &str, options: ShellOptions) -> Vec<DecidingCommand> {
    if text.len() > MAX_TEXT_BYTES || text.matches('$').count() > MAX_EXPANSIONS {
        return Vec::new();
    }

    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        builder.spawn_scoped(scope, || analyze_text(text, options)).ok()?.join().ok()?
    })
    .unwrap_or_default()
}

/// Returns whether the command `words` is `grep -q`, which asserts on another command's output.
pub fn is_output_assertion(words: &[String]) -> bool {
    words.split_first().is_some_and(|(program, arguments)| {
        (program.ends_with("grep") || program == "rg")
            && ParsedArguments::new(arguments, &[]).has_option(&["-q", "--quiet"])
    })
}

fn analyze_text(text: &str, options: ShellOptions) -> Option<Vec<DecidingCommand>> {
    let tokens = uncached_tokenize_str(text, &Default::default()).ok()?;
    if measure_nesting(&tokens) > MAX_NESTING_DEPTH {
        return None;
    }
    let program = parse_tokens(&tokens, &ParserOptions::default()).ok()?;
    let items: Vec<&CompoundListItem> =
        program.complete_commands.iter().flat_map(|list| &list.0).collect();

    let mut analyzer = Analyzer {
        tokens: &tokens,
        options,
        has_failure_path: has_failure_path(&tokens),
        has_sourced_file: false,
        exit_trap: None,
        functions: Vec::new(),
        directories: Vec::new(),
        steps: Vec::new(),
    };
    let tail = ExitStatusContext { status: Status::Propagated, honors_errexit: true };
    analyzer.visit_items(&items, tail);
    analyzer.apply_exit_trap();
    let main_steps = std::mem::take(&mut analyzer.steps);
    if let Some(trap) = &mut analyzer.exit_trap {
        trap.first_step_index = 0;
    }

    // A function runs with the options at its call, which usually follows every `set`.
    for function in analyzer.functions.clone() {
        analyzer.visit_compound(function.body, tail);
    }
    analyzer.apply_exit_trap();
    analyzer.steps.retain(|step| step.role == CommandRole::Test);
    analyzer.steps.extend(main_steps);
    Some(select_deciding(analyzer.steps))
}

fn measure_nesting(tokens: &[Token]) -> usize {
    let mut depth = 0_usize;
    let mut max_depth = 0;
    for token in tokens {
        match token.to_str() {
            "(" | "{" | "if" | "do" | "case" => depth += 1,
            ")" | "}" | "fi" | "done" | "esac" => depth = depth.saturating_sub(1),
            _ => {}
        }
        max_depth = max_depth.max(depth);
    }
    max_depth
}

/// Returns whether the text can turn a recorded failure, such as `failed=1`, into an exit code.
fn has_failure_path(tokens: &[Token]) -> bool {
    tokens.windows(2).any(|pair| match pair[0].to_str() {
        "exit" | "return" => matches!(&pair[1], Token::Word(code, _) if code != "0"),
        "(" => pair[1].to_str() == "(",
        "test" => pair[1].to_str().contains('$') || pair[1].to_str().starts_with(['-', '!']),
        word => ["[", "[[", "false"].contains(&word),
    })
}

fn select_deciding(steps: Vec<Step>) -> Vec<DecidingCommand> {
    let has_test = steps.iter().any(|step| step.role == CommandRole::Test);
    let last_index = steps.iter().rposition(|step| step.role > CommandRole::Support);
    // In `./check bad.txt > log; grep error log`, the program under test is expected to fail.
    let ends_with_comparison = last_index.is_some_and(|index| {
        steps[index].words.first().is_some_and(|name| ["grep", "diff", "cmp"].contains(&&**name))
    });

    let ends_with_condition = last_index.is_some_and(|index| {
        steps[index].words.first().is_some_and(|name| ["test", "[", "[["].contains(&&**name))
    });
    let has_named_check = steps.iter().any(|step| step.role >= CommandRole::Check);
    let is_any_work_deciding = !has_named_check && !ends_with_comparison && !ends_with_condition;

    let select = |(index, step): (usize, Step)| {
        let is_test = step.role == CommandRole::Test
            || step.role == CommandRole::Check && !has_test && !ends_with_comparison;
        // `|| true` after a command that is no test is deliberate.
        let is_optional = !is_test && step.status == Status::Ignored;
        let is_last_work = Some(index) == last_index && !(is_optional && has_test);
        let is_masked = step.status != Status::Propagated;
        // A utility such as `fuser -k` fails when it has nothing to do.
        let is_intermediate = is_any_work_deciding
            && !is_last_work
            && step.role == CommandRole::Other
            && step.status == Status::Discarded
            && is_known_executable(&step.words[0]);

        (is_test || is_last_work || is_intermediate).then(|| DecidingCommand {
            words: step.words,
            directories: step.directories,
            is_test,
            is_intermediate,
            is_masked,
            capture_site: step.capture_site.filter(|_| is_masked && !is_optional),
        })
    };
    steps.into_iter().enumerate().filter_map(select).collect()
}

/// What becomes of a failing exit code.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    /// It fails the text, or the text inspects it.
    Propagated,
    /// A later command's exit code replaces it.
    Discarded,
    /// `||` or `if` replaces it with a command that succeeds.
    Ignored,
}

#[derive(Clone, Copy)]
struct ExitStatusContext {
    status: Status,
    /// False on the left of `&&` and `||`, where `set -e` has no effect.
    honors_errexit: bool,
}

struct Step {
    words: Vec<String>,
    directories: Vec<String>,
    role: CommandRole,
    status: Status,
    capture_site: Option<CaptureSite>,
}

#[derive(Clone, Copy)]
struct Function<'a> {
    name: &'a str,
    body: &'a CompoundCommand,
}

struct ExitTrap {
    handler: String,
    /// The index of the first step that runs with the trap set.
    first_step_index: usize,
}

struct Analyzer<'a> {
    tokens: &'a [Token],
    options: ShellOptions,
    has_failure_path: bool,
    has_sourced_file: bool,
    exit_trap: Option<ExitTrap>,
    functions: Vec<Function<'a>>,
    directories: Vec<String>,
    steps: Vec<Step>,
}

impl<'a> Analyzer<'a> {
    fn visit_list(&mut self, list: &'a CompoundList, context: ExitStatusContext) {
        self.visit_items(&Vec::from_iter(&list.0), context);
    }

    fn visit_items(&mut self, items: &[&'a CompoundListItem], context: ExitStatusContext) {
        for (index, CompoundListItem(list, separator)) in items.iter().enumerate() {
            let next = items.get(index + 1).map(|item| &item.0);
            if matches!(separator, SeparatorOperator::Async) {
                self.visit_background(list, &items[index + 1..]);
                continue;
            }

            let status = match next {
                None => context.status,
                Some(next) if self.reads_status(next) => Status::Propagated,
                Some(_) => Status::Discarded,
            };
            self.visit_and_or(list, ExitStatusContext { status, ..context });
        }
    }

    /// Visits a background job. Only its tests matter: the rest is usually a server.
    fn visit_background(&mut self, list: &'a AndOrList, later_items: &[&CompoundListItem]) {
        let is_awaited = later_items.iter().any(|item| item.0.to_string().contains("wait "));
        let status = if is_awaited { Status::Propagated } else { Status::Discarded };
        let first_index = self.steps.len();
        self.visit_and_or(list, ExitStatusContext { status, honors_errexit: false });
        self.keep_only_tests(first_index);
    }

    fn keep_only_tests(&mut self, first_index: usize) {
        let new_steps = self.steps.split_off(first_index);
        self.steps.extend(new_steps.into_iter().filter(|step| step.role == CommandRole::Test));
    }

    fn visit_and_or(&mut self, list: &'a AndOrList, context: ExitStatusContext) {
        let later_pipelines = list.additional.iter().map(|link| match link {
            AndOr::And(pipeline) | AndOr::Or(pipeline) => pipeline,
        });

        let mut is_guarded = false;
        for (index, pipeline) in std::iter::once(&list.first).chain(later_pipelines).enumerate() {
            let rest = &list.additional[index..];
            let handler_index = rest.iter().position(|link| matches!(link, AndOr::Or(_)));
            if !rest.is_empty() && handler_index.is_none() && is_condition(pipeline) {
                is_guarded = true;
                continue;
            }

            let honors_errexit = context.honors_errexit && rest.is_empty();
            let status = match handler_index {
                Some(start) if self.handles_failure(&join_links(&rest[start..])) => {
                    Status::Propagated
                }
                Some(_) => Status::Ignored,
                None if honors_errexit && self.options.errexit => Status::Propagated,
                None if self.records_success(&join_links(rest)) => Status::Propagated,
                None => context.status,
            };
            self.visit_pipeline(pipeline, ExitStatusContext { status, honors_errexit }, is_guarded);
            is_guarded |= is_condition(pipeline);
        }
    }

    fn visit_pipeline(
        &mut self,
        pipeline: &'a Pipeline,
        context: ExitStatusContext,
        is_guarded: bool,
    ) {
        let ends_with_assertion = matches!(
            pipeline.seq.last(),
            Some(Command::Simple(last)) if is_output_assertion(&get_words(last))
        );
        let only_prints = matches!(
            pipeline.seq.last(),
            Some(Command::Simple(last)) if classify_command(&get_words(last)) == CommandRole::Support
        );
        let capture_site =
            self.find_pipeline_range(pipeline).map(|range| CaptureSite { range, is_guarded });

        for (index, command) in pipeline.seq.iter().enumerate() {
            let is_last = index + 1 == pipeline.seq.len();
            let status = if pipeline.bang || !is_last && ends_with_assertion {
                Status::Propagated
            } else if is_last || self.options.pipefail {
                context.status
            } else {
                Status::Discarded
            };

            match command {
                Command::Simple(simple) => {
                    let site = capture_site.clone().filter(|_| is_last || self.options.pipefail);
                    let words = get_words(simple);
                    match simple.word_or_name.as_ref().map(|name| name.value.as_str()) {
                        Some("echo" | "printf") if only_prints => self.visit_substitutions(simple),
                        Some("exec") if !words.is_empty() => self.exit_trap = None,
                        _ => {}
                    }
                    match extract_find_command(&words) {
                        Some(inner) => self.visit_simple(inner, Status::Discarded, None),
                        None => self.visit_simple(words, status, site),
                    }
                }
                Command::Compound(compound, _) => {
                    let honors_errexit =
                        context.honors_errexit && (is_last || self.options.pipefail);
                    self.visit_compound(compound, ExitStatusContext { status, honors_errexit });
                }
                Command::Function(definition) => self
                    .functions
                    .push(Function { name: &definition.fname.value, body: &definition.body.0 }),
                Command::ExtendedTest(..) => self.visit_simple(vec!["[[".into()], status, None),
            }
        }
    }

    /// Visits the tests in the command substitutions of `command`, which discards their exit codes.
    fn visit_substitutions(&mut self, command: &SimpleCommand) {
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            let (CommandPrefixOrSuffixItem::Word(argument)
            | CommandPrefixOrSuffixItem::AssignmentWord(_, argument)) = item
            else {
                continue;
            };
            if !(1..=MAX_WORD_EXPANSIONS).contains(&argument.value.matches(['$', '`']).count()) {
                continue;
            }

            let pieces =
                word::parse(&argument.value, &ParserOptions::default()).unwrap_or_default();
            let texts = list_substitutions(&pieces).into_iter();
            let commands = texts.filter_map(|text| analyze_text(text, self.options)).flatten();
            for inner in commands.filter(|inner| inner.is_test) {
                self.steps.push(Step {
                    role: classify_command(&inner.words),
                    words: inner.words,
                    directories: [self.directories.clone(), inner.directories].concat(),
                    status: Status::Discarded,
                    capture_site: None,
                });
            }
        }
    }

    fn visit_trap(&mut self, arguments: &[String]) {
        let Some((handler, signals)) = arguments.split_first() else { return };
        self.options.errexit |= signals.iter().any(|signal| signal == "ERR");
        if signals.iter().any(|signal| signal == "0" || signal.eq_ignore_ascii_case("EXIT")) {
            let first_step_index = self.steps.len();
            self.exit_trap = Some(ExitTrap { handler: handler.clone(), first_step_index });
        }
    }

    /// Marks the steps after an EXIT trap as discarded, if its handler always exits 0.
    fn apply_exit_trap(&mut self) {
        let Some(trap) = &self.exit_trap else { return };
        let inline_function = |command: split::SimpleCommand| match self
            .functions
            .iter()
            .rfind(|function| function.name == command.words[0])
        {
            Some(function) => split_simple_commands(&function.body.to_string()),
            None => vec![command],
        };
        let commands: Vec<split::SimpleCommand> = split_simple_commands(&trap.handler)
            .into_iter()
            .flat_map(inline_function)
            .filter(|command| !strip_command_wrappers(&command.words).is_empty())
            .collect();

        let Some((last, earlier)) = commands.split_last() else { return };
        let can_exit_earlier = earlier.iter().any(|command| {
            let words = strip_command_wrappers(&command.words);
            ["exit", "return"].contains(&words[0].as_str()) && words != ["exit", "0"]
        });
        if strip_command_wrappers(&last.words) != ["exit", "0"]
            || last.operator != split::ControlOperator::Sequence
            || can_exit_earlier
        {
            return;
        }

        let steps = self.steps.iter_mut().skip(trap.first_step_index);
        for step in steps.filter(|step| step.status == Status::Propagated) {
            step.status = Status::Discarded;
            // The text may inspect the exit code and expect a failure.
            step.capture_site = None;
        }
    }

    fn visit_simple(&mut self, words: Vec<String>, status: Status, site: Option<CaptureSite>) {
        let Some((program, arguments)) = words.split_first() else { return };
        match program.as_str() {
            "set" => self.options.apply(arguments),
            "cd" | "pushd" => self.directories.extend(arguments.first().cloned()),
            "source" | "." => self.has_sourced_file = true,
            "trap" => self.visit_trap(arguments),
            _ => {}
        }

        let is_function = self.is_function(program);
        let is_failing_exit = program == "exit" && arguments.iter().any(|code| code != "0");
        // A function can exit, or count its own failures.
        let may_report_itself = is_function && self.has_failure_path
            || self.has_sourced_file && !is_known_executable(program);
        let role = if is_failing_exit {
            CommandRole::Other
        } else if is_function {
            classify_name(program)
        } else {
            classify_command(&words)
        };

        self.steps.push(Step {
            status: if is_failing_exit || may_report_itself { Status::Propagated } else { status },
            directories: self.directories.clone(),
            capture_site: site,
            words,
            role,
        });
    }

    fn visit_compound(&mut self, compound: &'a CompoundCommand, context: ExitStatusContext) {
        // Each iteration replaces the exit code of the previous one.
        let loop_context = ExitStatusContext { status: Status::Discarded, ..context };
        match compound {
            CompoundCommand::BraceGroup(group) => self.visit_list(&group.list, context),
            CompoundCommand::Subshell(subshell) => {
                let options = self.options;
                let directory_count = self.directories.len();
                let outer_trap = self.exit_trap.take();
                self.visit_list(&subshell.list, context);
                self.apply_exit_trap();
                self.exit_trap = outer_trap;
                self.options = options;
                self.directories.truncate(directory_count);
            }
            CompoundCommand::ForClause(clause) => self.visit_list(&clause.body.list, loop_context),
            CompoundCommand::ArithmeticForClause(clause) => {
                self.visit_list(&clause.body.list, loop_context);
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.visit_list(&clause.1.list, loop_context);
            }
            CompoundCommand::CaseClause(clause) => {
                for list in clause.cases.iter().filter_map(|case| case.cmd.as_ref()) {
                    self.visit_list(list, context);
                }
            }
            CompoundCommand::IfClause(clause) => self.visit_if(clause, context),
            CompoundCommand::Arithmetic(_) => {
                self.visit_simple(vec!["((".into()], context.status, None);
            }
            CompoundCommand::Coprocess(_) => {}
        }
    }

    fn visit_if(&mut self, clause: &'a IfClauseCommand, context: ExitStatusContext) {
        let other_branches = clause.elses.iter().flatten().map(|branch| &branch.body);
        let branches: Vec<&CompoundList> =
            std::iter::once(&clause.then).chain(other_branches).collect();
        let branch_text: String = branches.iter().map(|list| format!("{list}\n")).collect();

        // `if tests; then echo ok; else echo failed; fi` exits 0 either way.
        let is_handled = self.handles_failure(&branch_text) || self.records_success(&branch_text);
        let status = if is_handled { Status::Propagated } else { Status::Ignored };
        let first_index = self.steps.len();
        self.visit_list(&clause.condition, ExitStatusContext { status, honors_errexit: false });
        self.keep_only_tests(first_index);

        for branch in branches {
            self.visit_list(branch, context);
        }
    }

    fn is_function(&self, name: &str) -> bool {
        self.functions.iter().any(|function| function.name == name)
    }

    /// Returns whether `next` uses the exit code of the command before it for more than printing.
    fn reads_status(&self, next: &AndOrList) -> bool {
        let text = next.first.to_string();
        let has_reference = text.contains("$?") || text.contains("PIPESTATUS");
        let Some(Command::Simple(command)) = next.first.seq.first() else {
            return has_reference && self.handles_failure(&text);
        };

        match get_words(command).first().map(String::as_str) {
            Some("exit" | "return") => has_reference || command.suffix.is_none(),
            Some("echo" | "printf") => has_reference && self.has_failure_path && text.contains('>'),
            None | Some("local" | "export") => has_reference && self.has_failure_path,
            Some(_) => has_reference,
        }
    }

    /// Returns whether `handler`, which runs after a failure, exits, records it or retries.
    fn handles_failure(&self, handler: &str) -> bool {
        let handles = |command: &split::SimpleCommand| {
            let words = strip_command_wrappers(&command.words);
            match words.first().map(String::as_str) {
                Some("exit" | "return") => words.get(1).is_none_or(|code| code != "0"),
                Some("false" | "die" | "fail" | "abort") => true,
                Some("let" | "touch") => self.has_failure_path,
                Some(name) if self.is_function(name) => self.has_failure_path,
                Some(name) if self.has_sourced_file && !is_known_executable(name) => {
                    classify_command(words) > CommandRole::Support
                }
                Some(_) => classify_command(words) >= CommandRole::Check,
                None => self.has_failure_path && is_assignment(command),
            }
        };
        let records_failure = handler.contains("((") || handler.contains(">>");
        records_failure && self.has_failure_path
            || split_simple_commands(handler).iter().any(handles)
    }

    /// Returns whether `continuation`, which runs after a success, leaves or records that, as in
    /// `tests && exit 0`.
    fn records_success(&self, continuation: &str) -> bool {
        split_simple_commands(continuation).iter().any(|command| {
            match strip_command_wrappers(&command.words).first().map(String::as_str) {
                Some("break" | "continue") => true,
                Some("exit" | "return") => self.has_failure_path,
                Some(_) => false,
                None => self.has_failure_path && is_assignment(command),
            }
        })
    }

    /// Returns the character range of `pipeline`. The syntax tree has no locations for
    /// redirections, so the end is taken from the tokens.
    fn find_pipeline_range(&self, pipeline: &Pipeline) -> Option<Range<usize>> {
        let start = pipeline.seq.first()?.location()?.start.index;
        let Command::Simple(last) = pipeline.seq.last()? else { return None };
        let last_start = last.word_or_name.as_ref()?.loc.as_ref()?.start.index;

        let mut end = None;
        for token in
            self.tokens.iter().skip_while(|token| token.location().start.index < last_start)
        {
            match token {
                // A here-document or a process substitution continues past the next operator.
                Token::Operator(operator, _) if ["<<", "<<-", "("].contains(&&**operator) => {
                    return None;
                }
                Token::Operator(operator, _) if !operator.contains(['<', '>']) => break,
                _ => end = Some(token.location().end.index),
            }
        }
        Some(start..end?)
    }
}

/// Returns the program and arguments of `command`, without wrappers, quotes and redirections.
fn get_words(command: &SimpleCommand) -> Vec<String> {
    let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
    let arguments = suffix.filter_map(|item| match item {
        CommandPrefixOrSuffixItem::Word(word)
        | CommandPrefixOrSuffixItem::AssignmentWord(_, word) => Some(word),
        _ => None,
    });
    let words: Vec<String> =
        command.word_or_name.iter().chain(arguments).map(|word| unquote_str(&word.value)).collect();

    match words.first().map(String::as_str) {
        // `command -v pytest` only looks the program up.
        Some("command") if words.get(1).is_some_and(|option| option == "-v") => words,
        _ => strip_command_wrappers(&words).to_vec(),
    }
}

/// Returns the text of each outermost command substitution in `pieces`.
fn list_substitutions(pieces: &[WordPieceWithSource]) -> Vec<&str> {
    let texts = pieces.iter().flat_map(|source| match &source.piece {
        WordPiece::CommandSubstitution(text) | WordPiece::BackquotedCommandSubstitution(text) => {
            vec![text.as_str()]
        }
        WordPiece::DoubleQuotedSequence(inner) => list_substitutions(inner),
        _ => Vec::new(),
    });
    texts.collect()
}

/// Returns the command of a final `-exec ... ;` in the `find` command `words`, which discards its
/// exit code. `{}` is replaced with a pattern of the paths.
fn extract_find_command(words: &[String]) -> Option<Vec<String>> {
    let [program, arguments @ .., terminator] = words else { return None };
    if program != "find" || terminator != ";" {
        return None;
    }

    let exec_index = arguments.iter().rposition(|word| word == "-exec" || word == "-execdir")?;
    let (filters, command) = arguments.split_at(exec_index);
    let directory = filters.first().filter(|word| !word.starts_with('-'));
    let name_filter = filters.windows(2).find(|pair| pair[0] == "-name" || pair[0] == "-iname");
    let pattern = format!(
        "{}/{}",
        directory.map_or(".", |path| path.trim_end_matches('/')),
        name_filter.map_or("*", |pair| &pair[1])
    );

    let command = strip_command_wrappers(&command[1..]);
    let command: Vec<String> = command.iter().map(|word| word.replace("{}", &pattern)).collect();
    (classify_command(&command) > CommandRole::Support).then_some(command)
}

fn is_assignment(command: &split::SimpleCommand) -> bool {
    command.words.iter().any(|word| word.contains('='))
}

/// Returns whether `pipeline` only tests a condition, as `[ -d e2e ]` and `which ruff` do.
fn is_condition(pipeline: &Pipeline) -> bool {
    match pipeline.seq.last() {
        Some(Command::Simple(command)) => get_words(command).first().is_some_and(|program| {
            ["[", "test", "command", "which", "type", "hash"].contains(&program.as_str())
        }),
        last => matches!(last, Some(Command::ExtendedTest(..))),
    }
}

fn join_links(links: &[AndOr]) -> String {
    let pipelines = links.iter().map(|link| match link {
        AndOr::And(pipeline) | AndOr::Or(pipeline) => format!("{pipeline}\n"),
    });
    pipelines.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_masked(text: &str) -> Vec<String> {
        let commands = find_deciding_commands(text, ShellOptions::default());
        let masked = commands.into_iter().filter(|command| command.is_masked);
        masked.map(|command| command.words.join(" ")).collect()
    }

    #[test]
    fn a_masked_exit_code_is_found() {
        for text in [
            "./check; echo done",
            "./check; cat log",
            "./check || true",
            "./check || :",
            "./check || true; ./notify",
            "./check; python3 summarize.py",
            "./check && echo ok || echo failed",
            "./check || true && echo done",
            "./check; exit 0",
            "./check | tee log",
            "./check; rm -f out.tmp",
            "./check; echo \"exit $?\"",
            "./check; code=$?; echo $code",
            "./check; if [ $? -eq 0 ]; then echo ok; else echo failed; fi",
            "cd app || exit 1; ./check || true",
            "set -e; ./build && ./check && echo ok; echo done",
            "set -e; set +e; ./check; echo done",
            "for name in a b; do ./check; done",
            "(./check; echo done) > log",
        ] {
            assert_eq!(find_masked(text), ["./check"], "{text}");
        }
        for text in [
            "pytest & wait",
            "if pytest; then echo ok; else echo failed; fi",
            "main() { pytest; echo done; }\nmain",
            "pytest; npm test",
            "echo \"result: $(pytest)\"",
            "printf '%s' `pytest` | tee log",
            "trap 'rm -f log; exit 0' EXIT; pytest",
            "set -e\ncleanup() { rm -f log; exit 0; }\ntrap cleanup EXIT\npytest",
        ] {
            assert_eq!(find_masked(text), ["pytest"], "{text}");
        }
        assert_eq!(find_masked("./prepare; ./run; sh cleanup.sh"), ["./run"]);
        assert_eq!(find_masked("python3 run.py; python3 summarize.py"), ["python3 run.py"]);
        assert_eq!(
            find_masked(r"find scripts -name 'test_*.py' -exec python3 {} \;"),
            ["python3 scripts/test_*.py"]
        );
    }

    #[test]
    fn a_propagated_or_inspected_exit_code_is_not_masked() {
        for text in [
            "./check",
            "./check && echo ok",
            "./check &&\n  echo ok",
            "./check || { echo failed; exit 1; }",
            "./check; code=$?; echo done; exit $code",
            "./check; exit",
            "./check bad; test $? -eq 2",
            "./check bad > log; grep -q error log",
            "! ./check bad; ./run",
            "set -e; ./check; echo done",
            "set -e; cd app && ./check; echo done",
            "set -o pipefail; ./check | tee log",
            "./check | grep -q fine",
            "rm out || true; ./check",
            "./cleanup; pytest",
            "pytest --version; pytest",
            "npm run lint || true; npm test",
            "pytest || exit 1; ./publish || true",
            "pytest || pytest --last-failed",
            "for name in a b; do ./check $name || failed=1; done; exit ${failed:-0}",
            "for attempt in 1 2; do pytest && break; done",
            "if ! pytest; then exit 1; fi; echo ok",
            "if pytest; then exit 0; fi; exit 1",
            "./serve & pytest",
            "pytest & pid=$!; wait $pid",
            "test_a() { ./run || failed=1; }\ntest_a\n[ -z \"$failed\" ]",
            ". ./lib.sh; assert_equal 1 1; echo ok",
            "find tests -name '*.sh' -exec sh {} +",
            r"find tests -name '*.tmp' -exec rm {} \; && pytest",
            "trap 'rm -f log' EXIT; pytest",
            "trap 'exit 0' INT; pytest",
            "trap 'exit 0' EXIT; trap - EXIT; pytest",
            "trap 'exit 0' EXIT; exec pytest",
            "(trap 'exit 0' EXIT; rm log); pytest",
            "finish() { [ $? = 0 ] || exit 1; exit 0; }; trap finish EXIT; pytest",
            "echo \"$(pytest)\" | grep -q passed",
            "echo '$(pytest)' \"$(pytest --version)\"; ./run",
            "test \"$(sh test.sh)\" = ok",
            "pytest $(python3 list_tests.py)",
            "./generate || true; ./run",
            "fuser -k 8000/tcp; ./run",
            "./run bad; test ! -e output",
            "touch ran; echo done",
            "true",
            "it's no shell",
            &"( ".repeat(10_000),
        ] {
            assert_eq!(find_masked(text), [""; 0], "{text}");
        }
    }
}
