//! Names a declared test as its runner would, with the groups that enclose it.

use crate::syntax::line_scanner::scan_test_titles;
use crate::util::paths;

/// Returns whether `path` is a JavaScript or TypeScript file.
pub fn is_javascript(path: &str) -> bool {
    ["js", "jsx", "ts", "tsx", "mjs", "cjs", "mts", "cts"].contains(&paths::extension(path))
}

/// Returns `title` prefixed with the groups around `lines[line_index]`, found by indentation.
pub fn build_qualified_name(path: &str, lines: &[&str], line_index: usize, title: &str) -> String {
    let get_indentation = |line: &str| line.len() - line.trim_start().len();

    let mut parts = vec![title.to_owned()];
    let mut indentation = lines.get(line_index).map_or(0, |line| get_indentation(line));
    for line in lines.iter().take(line_index).rev().filter(|line| !line.trim().is_empty()) {
        if indentation == 0 {
            break;
        }
        if get_indentation(line) < indentation {
            indentation = get_indentation(line);
            parts.extend(scan_test_titles(path, line).pop());
        }
    }
    parts.extend(get_rust_module(path).map(str::to_owned));

    parts.reverse();
    parts.join(if is_javascript(path) { " " } else { "::" })
}

/// Returns the module that a Rust file defines, unless the file is the root of a target.
fn get_rust_module(path: &str) -> Option<&str> {
    let directory = paths::file_name(paths::parent(path));
    match paths::file_name(path).strip_suffix(".rs")? {
        "lib" | "main" => None,
        "mod" => Some(directory),
        stem => (directory != "tests").then_some(stem),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_includes_only_enclosing_groups() {
        let script = ["describe('old', () => {", "})", "describe('cart', () => {", "  it('adds')"];
        assert_eq!(build_qualified_name("a.test.js", &script, 3, "adds"), "cart adds");

        let module = ["mod tests {", "    #[test]", "    fn adds() {}"];
        assert_eq!(build_qualified_name("src/cart.rs", &module, 2, "adds"), "cart::tests::adds");
    }
}
