//! Loads the agent's instruction file and finds its dead links.

use std::path::Path;

use pulldown_cmark::{Event, Parser, Tag};

use super::snapshot::AgentInstructions;
use crate::fs::decode::decode_text;
use crate::fs::{SizeLimit, read_bytes};
use crate::util::paths;

/// Loads the first instruction file found in `project_directory` or, failing that, in `root`.
pub fn load_agent_instructions(root: &Path, project_directory: &str) -> Option<AgentInstructions> {
    let mut candidates = [project_directory, ""].into_iter().flat_map(|directory| {
        ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"].map(|name| paths::join(directory, name))
    });
    let (path, bytes) = candidates.find_map(|path| {
        read_bytes(&root.join(&path), SizeLimit::SOURCE).ok().flatten().map(|bytes| (path, bytes))
    })?;
    let text = decode_text(&bytes);
    let links = Parser::new(&text).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. }) => {
            dest_url.split(['#', '?']).next().map(|target| target.replace("%20", " "))
        }
        _ => None,
    });

    let exists = |target: &str| {
        root.join(paths::parent(&path)).join(target).exists()
            || root.join(target.trim_start_matches('/')).exists()
    };
    let mut dead_links: Vec<String> = links
        .filter(|target| !target.is_empty() && !target.contains([':', '@']) && !exists(target))
        .collect();
    dead_links.dedup();
    Some(AgentInstructions { line_count: text.lines().count(), dead_links, path })
}
