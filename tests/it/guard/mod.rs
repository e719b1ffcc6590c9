//! Tests of the hook's protection, its installation and the sandbox.

mod protection;
mod user_files;
