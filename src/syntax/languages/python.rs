//! Python support, for pytest and unittest.

use tree_sitter::Node;

use crate::syntax::language::{FunctionNode, GroupNode, LanguageSupport};
use crate::syntax::outline::TestRole;
use crate::syntax::tokens::{SourceText, list_named_children};
use crate::util::words::contains_any_word;

/// The [`LanguageSupport`] for Python.
pub struct Python;

impl LanguageSupport for Python {
    fn grammar(&self, extension: &str) -> Option<tree_sitter::Language> {
        (extension == "py").then(|| tree_sitter_python::LANGUAGE.into())
    }

    fn parse_function<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<FunctionNode<'a>> {
        if node.kind() != "function_definition" {
            return None;
        }

        let name = source.field_text(node, "name");
        let decorators = list_decorators(node);
        let has_decorator = |list| {
            decorators
                .iter()
                .any(|decorator| contains_any_word(get_decorator_name(*decorator, source), list))
        };
        let role = match () {
            () if !name.starts_with("test") || has_decorator("fixture") => TestRole::Helper,
            () if has_decorator("parametrize parameterized given") => TestRole::Parameterized,
            () => TestRole::Test,
        };

        Some(FunctionNode {
            skip_markers: decorators
                .iter()
                .copied()
                .filter(|decorator| is_skip_decorator(get_decorator_name(*decorator, source)))
                .collect(),
            is_abstract: has_decorator("abstractmethod overload singledispatch"),
            attributes: decorators.clone(),
            ..FunctionNode::new(name, role, node.child_by_field_name("body"))
        })
    }

    fn parse_group<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<GroupNode<'a>> {
        let body = match node.kind() {
            "module" => node,
            "class_definition" => node.child_by_field_name("body")?,
            _ => return None,
        };
        let name = source.field_text(node, "name");

        let disables_tests = |statement: &Node| {
            let text = source.node_text(*statement);
            text.starts_with("pytestmark") && (text.contains(".skip") || text.contains(".xfail"))
                || text.starts_with("__test__") && text.ends_with("False")
                || statement.kind() == "expression_statement"
                    && (text.starts_with("pytest.skip(") || text.contains("pytest.importorskip("))
        };
        let decorators = list_decorators(node)
            .into_iter()
            .filter(|decorator| is_skip_decorator(get_decorator_name(*decorator, source)));

        Some(GroupNode {
            name: name.to_owned(),
            skip_markers: decorators
                .chain(list_named_children(body).filter(disables_tests))
                .collect(),
            allows_stubs: contains_any_word(
                source.field_text(node, "superclasses"),
                "abc abcmeta protocol",
            ) || contains_any_word(name, "base abstract interface mixin")
                || name.starts_with('_'),
            is_focused: false,
        })
    }
}

fn list_decorators(node: Node<'_>) -> Vec<Node<'_>> {
    let definition = node.parent().filter(|parent| parent.kind() == "decorated_definition");
    definition
        .into_iter()
        .flat_map(list_named_children)
        .filter(|child| child.kind() == "decorator")
        .collect()
}

/// Returns the text of `decorator` without its arguments.
fn get_decorator_name<'a>(decorator: Node, source: &SourceText<'a>) -> &'a str {
    source.node_text(decorator).split('(').next().unwrap_or_default()
}

fn is_skip_decorator(decorator: &str) -> bool {
    contains_any_word(decorator, "skip skipif xfail") || decorator.ends_with("expectedFailure")
}
