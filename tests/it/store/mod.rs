//! Tests of the stored formats, and of recovery from crashes and deletion.

mod fault_injection;
mod recovery;
mod stored_formats;
