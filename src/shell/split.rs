//! Splits a command line or script into simple commands, without expansion.

use brush_parser::{Token, uncached_tokenize_str, unquote_str};

/// Bounds the tokenizer's recursion on expansions, since it runs on a default-sized stack.
const MAX_EXPANSION_COUNT: usize = 24;

/// A command's words and the operator that precedes it.
#[derive(Debug, Default, PartialEq)]
pub struct SimpleCommand {
    /// The unquoted words, including redirection operators.
    pub words: Vec<String>,
    pub operator: ControlOperator,
}

/// The operator between a command and its predecessor.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ControlOperator {
    /// `;`, a line break, or nothing.
    #[default]
    Sequence,
    And,
    Or,
    Pipe,
}

impl SimpleCommand {
    /// Returns whether the command reads another command's output.
    pub fn has_piped_input(&self) -> bool {
        self.operator == ControlOperator::Pipe
    }
}

/// Returns the simple commands of `text` in order, skipping lines that do not tokenize.
pub fn split_simple_commands(text: &str) -> Vec<SimpleCommand> {
    let tokens = tokenize_shell(text).unwrap_or_else(|| {
        let line_break = Token::Operator("\n".into(), Default::default());
        text.lines()
            .filter_map(tokenize_shell)
            .flat_map(|line| line.into_iter().chain([line_break.clone()]))
            .collect()
    });

    let mut commands = Vec::new();
    let mut current = SimpleCommand::default();

    for token in tokens {
        match token {
            Token::Word(word, _) => current.words.push(unquote_str(&word)),
            Token::Operator(operator, _) if operator.contains(['<', '>']) => {
                current.words.push(operator)
            }
            // `(` or a newline after an operator does not replace that operator.
            Token::Operator(operator, _)
                if current.words.is_empty() && ["(", "\n"].contains(&operator.as_str()) => {}
            Token::Operator(operator, _) => {
                let operator = match operator.as_str() {
                    "|" | "|&" => ControlOperator::Pipe,
                    "&&" => ControlOperator::And,
                    "||" => ControlOperator::Or,
                    _ => ControlOperator::Sequence,
                };
                commands.push(std::mem::replace(
                    &mut current,
                    SimpleCommand { words: Vec::new(), operator },
                ));
            }
        }
    }

    commands.push(current);
    commands.retain(|command| !command.words.is_empty());
    commands
}

fn tokenize_shell(text: &str) -> Option<Vec<Token>> {
    if text.matches("$(").count() + text.matches("${").count() + text.matches("$[").count()
        > MAX_EXPANSION_COUNT
    {
        return None;
    }
    uncached_tokenize_str(text, &Default::default()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_split_at_unquoted_operators() {
        let format_command = |command: &SimpleCommand| {
            format!(
                "{}{}",
                if command.has_piped_input() { "|" } else { "" },
                command.words.join(",")
            )
        };

        for (text, expected) in [
            ("a 'b; c' && d | e", vec!["a,b; c", "d", "|e"]),
            ("(cd web; make) # && no", vec!["cd,web", "make"]),
            ("it's open\nsh b.sh", vec!["sh,b.sh"]),
            (&"$(".repeat(100_000), vec![]),
        ] {
            assert_eq!(
                split_simple_commands(text).iter().map(format_command).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
