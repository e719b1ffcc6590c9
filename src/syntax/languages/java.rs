//! Java support, for JUnit and TestNG.

use tree_sitter::Node;

use crate::syntax::language::{FunctionNode, GroupNode, LanguageSupport};
use crate::syntax::outline::TestRole;
use crate::syntax::tokens::{SourceText, list_named_children};
use crate::util::words::is_in_word_list;

/// The [`LanguageSupport`] for Java.
pub struct Java;

impl LanguageSupport for Java {
    fn grammar(&self, extension: &str) -> Option<tree_sitter::Language> {
        (extension == "java").then(|| tree_sitter_java::LANGUAGE.into())
    }

    fn parse_function<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<FunctionNode<'a>> {
        if node.kind() != "method_declaration" {
            return None;
        }

        let annotations = list_annotations(node);
        let has_annotation = |list| {
            annotations
                .iter()
                .any(|annotation| is_in_word_list(get_annotation_name(*annotation, source), list))
        };
        let role = match () {
            () if has_annotation("ParameterizedTest TestFactory") => TestRole::Parameterized,
            () if has_annotation("Test RepeatedTest") => TestRole::Test,
            () => TestRole::Helper,
        };

        // Spring's `contextLoads` is empty, and fails if the application cannot start.
        let name = source.field_text(node, "name");
        let expects_exception =
            |annotation: &Node| source.field_text(*annotation, "arguments").contains("expected");
        Some(FunctionNode {
            skip_markers: filter_skip_annotations(&annotations, source),
            can_fail: annotations.iter().any(expects_exception) || name.ends_with("Loads"),
            attributes: annotations.clone(),
            ..FunctionNode::new(name, role, node.child_by_field_name("body"))
        })
    }

    fn parse_group<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<GroupNode<'a>> {
        if !matches!(node.kind(), "class_declaration" | "interface_declaration") {
            return None;
        }

        let is_abstract =
            find_modifiers(node).is_some_and(|child| source.node_text(child).contains("abstract"));
        Some(GroupNode {
            name: source.field_text(node, "name").to_owned(),
            skip_markers: filter_skip_annotations(&list_annotations(node), source),
            allows_stubs: is_abstract || node.kind() == "interface_declaration",
            is_focused: false,
        })
    }
}

fn find_modifiers(node: Node<'_>) -> Option<Node<'_>> {
    list_named_children(node).find(|child| child.kind() == "modifiers")
}

fn list_annotations(node: Node<'_>) -> Vec<Node<'_>> {
    find_modifiers(node).into_iter().flat_map(list_named_children).collect()
}

fn get_annotation_name<'a>(annotation: Node, source: &SourceText<'a>) -> &'a str {
    source.field_text(annotation, "name").rsplit('.').next().unwrap_or_default()
}

fn filter_skip_annotations<'a>(annotations: &[Node<'a>], source: &SourceText) -> Vec<Node<'a>> {
    let is_skip = |annotation: &Node| {
        let name = get_annotation_name(*annotation, source);
        ["Disabled", "EnabledIf"].iter().any(|prefix| name.starts_with(prefix))
            || name == "Ignore"
            || source
                .field_text(*annotation, "arguments")
                .replace(' ', "")
                .contains("enabled=false")
    };
    annotations.iter().copied().filter(is_skip).collect()
}
