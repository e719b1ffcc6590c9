//! The supported languages. Each is one module and one entry in [`LANGUAGES`].

mod go;
mod java;
mod javascript;
mod python;
mod rust;

use self::go::Go;
use self::java::Java;
use self::javascript::JavaScript;
use self::python::Python;
use self::rust::Rust;
use super::language::LanguageSupport;

/// The languages that have a parser.
pub const LANGUAGES: &[&dyn LanguageSupport] = &[&Python, &JavaScript, &Rust, &Go, &Java];
