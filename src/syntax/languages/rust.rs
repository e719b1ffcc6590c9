//! Rust support. Tests may be in any file.

use tree_sitter::Node;

use crate::syntax::language::{FunctionNode, GroupNode, LanguageSupport};
use crate::syntax::outline::TestRole;
use crate::syntax::tokens::{SourceText, is_comment_node};
use crate::util::words::contains_any_word;

/// The [`LanguageSupport`] for Rust.
pub struct Rust;

impl LanguageSupport for Rust {
    fn grammar(&self, extension: &str) -> Option<tree_sitter::Language> {
        (extension == "rs").then(|| tree_sitter_rust::LANGUAGE.into())
    }

    fn parse_function<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<FunctionNode<'a>> {
        if node.kind() != "function_item" {
            return None;
        }

        let attributes = list_attributes(node);
        let has_attribute = |list| {
            attributes
                .iter()
                .any(|attribute| contains_any_word(get_attribute_name(*attribute, source), list))
        };
        let role = match () {
            () if has_attribute("rstest case") => TestRole::Parameterized,
            () if has_attribute("test") => TestRole::Test,
            () => TestRole::Helper,
        };

        // A `cfg` variant may be for an inactive platform or feature.
        let is_variant =
            attributes.iter().any(|attribute| source.node_text(*attribute).starts_with("#[cfg("));
        Some(FunctionNode {
            skip_markers: attributes
                .iter()
                .copied()
                .filter(|attribute| is_skip_attribute(*attribute, source))
                .collect(),
            can_fail: has_attribute("panic") || is_variant,
            is_abstract: is_variant,
            attributes: attributes.clone(),
            ..FunctionNode::new(
                source.field_text(node, "name"),
                role,
                node.child_by_field_name("body"),
            )
        })
    }

    fn parse_group<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<GroupNode<'a>> {
        let name = match node.kind() {
            "mod_item" | "trait_item" => source.field_text(node, "name"),
            "impl_item" => source.field_text(node, "type"),
            _ => return None,
        };

        let attributes = list_attributes(node);
        let is_for_tests = attributes
            .iter()
            .any(|attribute| contains_any_word(source.node_text(*attribute), "test"));
        Some(GroupNode {
            name: name.to_owned(),
            allows_stubs: is_for_tests || node.kind() == "trait_item",
            skip_markers: attributes
                .into_iter()
                .filter(|attribute| is_skip_attribute(*attribute, source))
                .collect(),
            is_focused: false,
        })
    }
}

fn list_attributes(item: Node<'_>) -> Vec<Node<'_>> {
    let earlier = std::iter::successors(item.prev_named_sibling(), Node::prev_named_sibling);
    earlier
        .filter(|sibling| !is_comment_node(*sibling))
        .take_while(|sibling| sibling.kind() == "attribute_item")
        .collect()
}

fn get_attribute_name<'a>(attribute: Node, source: &SourceText<'a>) -> &'a str {
    source.node_text(attribute).split(['(', '=']).next().unwrap_or_default()
}

fn is_skip_attribute(attribute: Node, source: &SourceText) -> bool {
    let text = source.node_text(attribute).replace(' ', "");
    text.starts_with("#[ignore")
        || text.starts_with("#[cfg_attr(") && text.contains(",ignore")
        || ["#[cfg(any())]", "#[cfg(false)]"].contains(&text.as_str())
}
