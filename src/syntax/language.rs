//! The interface that each supported language implements.

use tree_sitter::Node;

use super::outline::TestRole;
use super::tokens::SourceText;

/// Recognizes the functions and test groups in one language's syntax tree.
pub trait LanguageSupport: Sync {
    /// Returns the grammar for `extension`, or `None` if it belongs to another language.
    fn grammar(&self, extension: &str) -> Option<tree_sitter::Language>;

    /// Parses `node` as a test or another named function.
    fn parse_function<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<FunctionNode<'a>>;

    /// Parses `node` as a class, a module, a `describe` block or the file itself.
    fn parse_group<'a>(&self, node: Node<'a>, source: &SourceText) -> Option<GroupNode<'a>>;
}

/// A test or another named function.
pub struct FunctionNode<'a> {
    pub name: String,
    pub role: TestRole,
    /// `None` for a declaration without a body.
    pub body: Option<Node<'a>>,
    /// Decorators, attributes or annotations, which may hold a table's rows.
    pub attributes: Vec<Node<'a>>,
    /// The markers that disable it.
    pub skip_markers: Vec<Node<'a>>,
    pub is_abstract: bool,
    /// Whether it excludes the file's other tests from the run.
    pub is_focused: bool,
    /// Whether it can fail regardless of its body, as with `#[should_panic]`.
    pub can_fail: bool,
}

impl<'a> FunctionNode<'a> {
    /// Creates a function with no attributes or markers.
    pub fn new(name: &str, role: TestRole, body: Option<Node<'a>>) -> Self {
        Self {
            name: name.to_owned(),
            role,
            body,
            attributes: Vec::new(),
            skip_markers: Vec::new(),
            is_abstract: false,
            is_focused: false,
            can_fail: false,
        }
    }
}

/// A scope that contains tests: a file, a module, a class or a `describe` block.
#[derive(Default)]
pub struct GroupNode<'a> {
    pub name: String,
    pub skip_markers: Vec<Node<'a>>,
    /// It is an interface or a base class, or is built only for tests.
    pub allows_stubs: bool,
    pub is_focused: bool,
}
