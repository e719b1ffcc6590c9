//! JavaScript and TypeScript support, for runners with `it`, `test` and `describe`.

use tree_sitter::Node;

use crate::syntax::language::{FunctionNode, GroupNode, LanguageSupport};
use crate::syntax::outline::TestRole;
use crate::syntax::tokens::{SourceText, is_string_node, list_named_children};
use crate::util::words::{contains_any_word, is_in_word_list, split_identifiers};

const TEST_FUNCTIONS: &str = "it test xit xtest fit specify";
const GROUP_FUNCTIONS: &str = "describe xdescribe fdescribe suite context";
const SKIP_MODIFIERS: &str =
    "skip todo fixme fail fails failing skipIf runIf xit xtest xdescribe ignore";
const OTHER_MODIFIERS: &str = "only each for concurrent sequential serial parallel Deno";

/// The [`LanguageSupport`] for JavaScript and TypeScript.
pub struct JavaScript;

impl LanguageSupport for JavaScript {
    fn grammar(&self, extension: &str) -> Option<tree_sitter::Language> {
        Some(match extension {
            "js" | "jsx" | "mjs" | "cjs" => tree_sitter_javascript::LANGUAGE.into(),
            "ts" | "mts" | "cts" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
            "tsx" => tree_sitter_typescript::LANGUAGE_TSX.into(),
            _ => return None,
        })
    }

    fn parse_function<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<FunctionNode<'a>> {
        let build_helper = |function: Node<'a>| {
            let body = function.child_by_field_name("body");
            Some(FunctionNode::new(source.field_text(node, "name"), TestRole::Helper, body))
        };

        match node.kind() {
            "function_declaration" | "method_definition" => build_helper(node),
            "variable_declarator" => {
                build_helper(node.child_by_field_name("value").filter(is_function)?)
            }
            "call_expression" => {
                parse_test_call(node, source).or_else(|| parse_setup_hook(node, source))
            }
            _ => None,
        }
    }

    fn parse_group<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<GroupNode<'a>> {
        let name = source.field_text(node, "name").to_owned();
        match node.kind() {
            "abstract_class_declaration" => {
                Some(GroupNode { name, allows_stubs: true, ..GroupNode::default() })
            }
            "class_declaration" => Some(GroupNode {
                allows_stubs: contains_any_word(&name, "base abstract"),
                name,
                ..GroupNode::default()
            }),
            "program" => Some(GroupNode {
                skip_markers: find_block_level_skips(node, source),
                ..GroupNode::default()
            }),
            "call_expression" => {
                let call = TestCall::parse(node, source)
                    .filter(|call| call.has_any_name(GROUP_FUNCTIONS))?;
                let mut skip_markers = call.find_skip_markers(source);
                skip_markers.extend(
                    call.body().map_or_else(Vec::new, |body| find_block_level_skips(body, source)),
                );

                let is_focused = call.has_any_name("only fdescribe");
                Some(GroupNode { name: call.title, skip_markers, is_focused, allows_stubs: true })
            }
            _ => None,
        }
    }
}

fn parse_test_call<'a>(node: Node<'a>, source: &SourceText) -> Option<FunctionNode<'a>> {
    let call = TestCall::parse(node, source).filter(|call| call.has_any_name(TEST_FUNCTIONS))?;
    let role = if call.has_any_name("each for") { TestRole::Parameterized } else { TestRole::Test };

    let mut function = FunctionNode::new(&call.title, role, call.body());
    (function.skip_markers, function.attributes) =
        (call.find_skip_markers(source), vec![call.callee]);
    function.is_focused = call.has_any_name("only fit");

    // A callback passed by name may fail; a test without a callback is pending.
    function.can_fail = function.body.is_none() && call.arguments.len() > 1;
    function
        .skip_markers
        .extend((call.arguments.len() == 1 && function.skip_markers.is_empty()).then_some(node));
    Some(function)
}

fn parse_setup_hook<'a>(node: Node<'a>, source: &SourceText) -> Option<FunctionNode<'a>> {
    let name = source.field_text(node, "function").trim_start_matches("test.");
    if !is_in_word_list(name, "beforeEach beforeAll afterEach before") {
        return None;
    }

    let function = list_named_children(node.child_by_field_name("arguments")?).find(is_function)?;
    Some(FunctionNode::new(name, TestRole::Helper, function.child_by_field_name("body")))
}

/// Returns Playwright's `test.skip(condition)` calls, which apply to all of `block`.
fn find_block_level_skips<'a>(block: Node<'a>, source: &SourceText) -> Vec<Node<'a>> {
    let is_bare = |statement: &Node| {
        ["test.skip(", "test.fixme("]
            .iter()
            .any(|prefix| source.node_text(*statement).starts_with(prefix))
            && statement.named_child(0).is_some_and(|call| TestCall::parse(call, source).is_none())
    };
    list_named_children(block).filter(is_bare).collect()
}

fn is_function(node: &Node) -> bool {
    matches!(node.kind(), "arrow_function" | "function_expression")
}

/// `it.skip("title", …)`, or `describe.each(rows)("title", …)`.
struct TestCall<'a> {
    callee: Node<'a>,
    names: Vec<String>,
    title: String,
    arguments: Vec<Node<'a>>,
}

impl<'a> TestCall<'a> {
    fn parse(call: Node<'a>, source: &SourceText) -> Option<Self> {
        let callee = call.child_by_field_name("function")?;
        let callee_text = source.node_text(callee).split(['(', '`', '<']).next()?;
        let is_known = |name| {
            [TEST_FUNCTIONS, GROUP_FUNCTIONS, SKIP_MODIFIERS, OTHER_MODIFIERS]
                .iter()
                .any(|list| is_in_word_list(name, list))
        };
        if !split_identifiers(callee_text).all(is_known) {
            return None;
        }

        let arguments: Vec<Node> =
            list_named_children(call.child_by_field_name("arguments")?).collect();
        let first = *arguments.first()?;
        if !is_string_node(first) && !arguments[1..].iter().any(is_function) {
            return None;
        }

        let title = source.node_text(first).trim_matches(['"', '\'', '`']).to_owned();
        let names = split_identifiers(callee_text).map(str::to_owned).collect();
        Some(Self { callee, names, title, arguments })
    }

    fn has_any_name(&self, list: &str) -> bool {
        self.names.iter().any(|name| is_in_word_list(name, list))
    }

    fn body(&self) -> Option<Node<'a>> {
        self.arguments.iter().rfind(|argument| is_function(argument))?.child_by_field_name("body")
    }

    fn find_skip_markers(&self, source: &SourceText) -> Vec<Node<'a>> {
        let options = self.arguments.iter().filter(|argument| argument.kind() == "object");
        let is_enabled = |pair: &Node| {
            is_in_word_list(source.field_text(*pair, "key"), SKIP_MODIFIERS)
                && source.field_text(*pair, "value") != "false"
        };
        let skip_options =
            options.flat_map(|options| list_named_children(*options)).filter(is_enabled);
        skip_options.chain(self.has_any_name(SKIP_MODIFIERS).then_some(self.callee)).collect()
    }
}
