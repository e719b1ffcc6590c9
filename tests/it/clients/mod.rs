//! Tests against real agent clients and other external tools.

mod external_tools;
mod real_clients;
