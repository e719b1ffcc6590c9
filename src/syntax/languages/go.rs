//! Go support. A subtest is part of the test that runs it.

use tree_sitter::Node;

use crate::syntax::language::{FunctionNode, GroupNode, LanguageSupport};
use crate::syntax::outline::TestRole;
use crate::syntax::tokens::SourceText;

/// The [`LanguageSupport`] for Go.
pub struct Go;

impl LanguageSupport for Go {
    fn grammar(&self, extension: &str) -> Option<tree_sitter::Language> {
        (extension == "go").then(|| tree_sitter_go::LANGUAGE.into())
    }

    fn parse_function<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<FunctionNode<'a>> {
        if !matches!(node.kind(), "function_declaration" | "method_declaration") {
            return None;
        }

        let name = source.field_text(node, "name");
        let body = node.child_by_field_name("body");
        let rest = name.strip_prefix("Test").or(name.strip_prefix("Fuzz"));
        let role =
            match rest.filter(|rest| *rest != "Main" && !rest.starts_with(char::is_lowercase)) {
                Some(_) if source.node_text(node).contains(":= range ") => TestRole::Parameterized,
                Some(_) => TestRole::Test,
                None => TestRole::Helper,
            };

        let receiver = source.field_text(node, "receiver").to_lowercase();
        let is_abstract = ["mock", "fake", "stub", "noop", "unimplemented"]
            .iter()
            .any(|keyword| receiver.contains(keyword));
        Some(FunctionNode { is_abstract, ..FunctionNode::new(name, role, body) })
    }

    fn parse_group<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<GroupNode<'a>> {
        if node.kind() != "source_file" {
            return None;
        }

        // A default run sets no build tag, so any required tag excludes the file.
        let requires_build_tag = |line: &Node| {
            let tag = source.node_text(*line).strip_prefix("//go:build ");
            tag.is_some_and(|tag| {
                !["!", "linux", "unix", "go1", "cgo"].iter().any(|keyword| tag.contains(keyword))
            })
        };
        let skip_markers =
            node.named_children(&mut node.walk()).filter(requires_build_tag).collect();
        Some(GroupNode { skip_markers, ..GroupNode::default() })
    }
}
