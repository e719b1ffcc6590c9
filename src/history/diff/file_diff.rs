//! Computes the line diff of two versions of a file, and detects renames and moved blocks.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::{DiffLine, DiffLineKind, FileDiff, MAX_CONTEXT_LINES};
use crate::fs::decode::{decode_text, is_binary};
use crate::secrets::detection::{MASK, redact_secrets};
use crate::util::digest::Digest;
use crate::util::{paths, text};

/// A file with more changed lines than this starts folded.
const FOLD_THRESHOLD_LINES: usize = 2000;
/// The minimum size of a block that is detected as moved.
const MIN_BLOCK_LINES: usize = 3;
const MIN_BLOCK_BYTES: usize = 30;

/// The content of one side: `None` if the file is absent, or an error message if it is unreadable.
type SideContent = Option<Result<Vec<u8>, String>>;

/// The old and new content of a file.
pub struct FilePair {
    pub path: String,
    pub old_path: Option<String>,

    pub old: SideContent,
    pub new: SideContent,
}

/// Merges each deleted and added file that share at least half of their lines into a rename.
pub fn detect_renames(pairs: &mut Vec<FilePair>) {
    let collect_lines = |side: &SideContent| -> HashSet<Vec<u8>> {
        side.iter()
            .flatten()
            .flat_map(|bytes| bytes.split(|byte| *byte == b'\n'))
            .filter(|line| !line.is_empty())
            .map(<[u8]>::to_vec)
            .collect()
    };

    // Limited, because every added file is compared with each deleted file.
    let mut deleted: Vec<(usize, HashSet<Vec<u8>>)> = pairs
        .iter()
        .enumerate()
        .filter(|(_, pair)| pair.new.is_none())
        .take(300)
        .map(|(index, pair)| (index, collect_lines(&pair.old)))
        .collect();

    let mut renamed_paths = HashSet::new();
    for index in 0..pairs.len() {
        if pairs[index].old.is_some() || deleted.is_empty() {
            continue;
        }

        let new_lines = collect_lines(&pairs[index].new);
        let compute_similarity = |old_lines: &HashSet<Vec<u8>>| {
            old_lines.intersection(&new_lines).count() * 100
                / old_lines.len().max(new_lines.len()).max(1)
        };
        let best_match = deleted
            .iter()
            .enumerate()
            .map(|(deleted_index, (_, old_lines))| (compute_similarity(old_lines), deleted_index))
            .max()
            .filter(|(percent, _)| *percent >= 50);

        if let Some((source_index, _)) =
            best_match.map(|(_, deleted_index)| deleted.swap_remove(deleted_index))
        {
            (pairs[index].old_path, pairs[index].old) =
                (Some(pairs[source_index].path.clone()), pairs[source_index].old.take());
            renamed_paths.insert(pairs[source_index].path.clone());
        }
    }

    pairs.retain(|pair| !renamed_paths.contains(&pair.path));
}

/// Computes the diff of `pair`, with secrets redacted.
pub fn compute_file_diff(pair: FilePair) -> FileDiff {
    let status_letter = match (&pair.old_path, &pair.old, &pair.new) {
        (Some(_), ..) => 'R',
        (_, None, _) => 'A',
        (_, _, None) => 'D',
        _ => 'M',
    };
    let old = pair.old.unwrap_or(Ok(Vec::new()));
    let new = pair.new.unwrap_or(Ok(Vec::new()));
    // The digest only tracks the reviewer's "seen" state. An unreadable side is reported below.
    let [old_bytes, new_bytes] = [&old, &new].map(|side| side.as_deref().unwrap_or_default());
    let content_digest = Digest::from_parts([pair.path.as_bytes(), old_bytes, new_bytes]);

    let mut sides: [Arc<str>; 2] = Default::default();
    let mut is_generated = paths::is_vendored_or_generated(&pair.path);
    let diff_result = match (old, new) {
        (Err(reason), _) | (_, Err(reason)) => Err(reason),
        (Ok(old), Ok(new))
            if (is_binary(&old) || is_binary(&new)) && !paths::is_source_code(&pair.path) =>
        {
            Err(format!("binary, {} to {} bytes", old.len(), new.len()))
        }
        (Ok(old), Ok(new)) => {
            let texts = [decode_text(&old), decode_text(&new)];
            is_generated |= paths::is_source_code(&pair.path) && text::is_generated(&texts[1]);
            sides = texts.each_ref().map(|text| redact_secrets(text).into());
            Ok(compute_diff_lines(&texts, &sides))
        }
    };
    let count_lines =
        |kind: DiffLineKind| diff_result.iter().flatten().filter(|line| line.kind == kind).count();
    let added_line_count = count_lines(DiffLineKind::Added);
    let removed_line_count = count_lines(DiffLineKind::Removed);

    let (lines, fold_reason) = match diff_result {
        Err(reason) => (Vec::new(), Some(reason)),
        Ok(lines) if lines.is_empty() && status_letter == 'M' => {
            (lines, Some("only its mode changed".into()))
        }
        Ok(lines) if paths::is_lockfile(&pair.path) => (lines, Some("a lockfile".into())),
        Ok(lines) if is_generated => (lines, Some("generated or vendored".into())),
        Ok(lines) if added_line_count + removed_line_count > FOLD_THRESHOLD_LINES => {
            (lines, Some("a large change".into()))
        }
        Ok(lines) => (lines, None),
    };
    FileDiff {
        path: pair.path,
        old_path: pair.old_path,
        status_letter,
        content_digest,
        added_line_count,
        removed_line_count,
        fold_reason,
        lines,
        sides,
    }
}

/// Diffs the unredacted `texts`, so that a changed secret counts as a change, and takes the
/// displayed text from `redacted_texts`.
fn compute_diff_lines(texts: &[String; 2], redacted_texts: &[Arc<str>; 2]) -> Vec<DiffLine> {
    let [old, new] = texts.each_ref().map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(Duration::from_millis(300)).diff_slices(&old, &new);

    let mut lines = Vec::new();
    for operation in diff.grouped_ops(MAX_CONTEXT_LINES).iter().flatten() {
        let start_index = lines.len();
        let mut line_numbers = (operation.old_range().start + 1, operation.new_range().start + 1);
        let mut push_line = |tag: ChangeTag, parts: &[(bool, &str)]| {
            lines.push(build_diff_line(tag, line_numbers, parts));
            line_numbers.0 += usize::from(tag != ChangeTag::Insert);
            line_numbers.1 += usize::from(tag != ChangeTag::Delete);
        };

        // A word-level diff is expensive, and uninformative if a large block was replaced.
        let old_line_count = operation.old_range().len();
        let new_line_count = operation.new_range().len();
        let is_replaced = operation.tag() == similar::DiffTag::Replace;
        if is_replaced && old_line_count.max(new_line_count) <= 40 {
            diff.iter_inline_changes(operation)
                .for_each(|change| push_line(change.tag(), change.values()));
        } else {
            diff.iter_changes(operation)
                .for_each(|change| push_line(change.tag(), &[(false, change.value())]));
        }

        for removed_index in
            (start_index..start_index + old_line_count.min(new_line_count)).filter(|_| is_replaced)
        {
            (
                lines[removed_index].paired_index,
                lines[removed_index + old_line_count].paired_index,
            ) = (Some(removed_index + old_line_count), Some(removed_index));
        }
    }

    redact_diff_lines(&mut lines, redacted_texts);
    compute_change_distances(&mut lines);
    lines
}

/// Builds a line from `parts`, each a flag that marks a changed word and its text.
fn build_diff_line(
    tag: ChangeTag,
    (old_number, new_number): (usize, usize),
    parts: &[(bool, &str)],
) -> DiffLine {
    let kind = match tag {
        ChangeTag::Equal => DiffLineKind::Context,
        ChangeTag::Insert => DiffLineKind::Added,
        ChangeTag::Delete => DiffLineKind::Removed,
    };

    let mut text = String::new();
    let mut changed_ranges = Vec::new();
    for (is_changed, part) in parts {
        let start = text.len();
        text += part.trim_end_matches(['\n', '\r']);
        changed_ranges.extend(is_changed.then_some(start..text.len()));
    }

    let distance_to_change = if kind == DiffLineKind::Context { MAX_CONTEXT_LINES } else { 0 };
    DiffLine {
        kind,
        new_number,
        old_number,
        text,
        changed_ranges,
        distance_to_change,
        paired_index: None,
        is_moved: false,
        is_uncovered: false,
    }
}

fn redact_diff_lines(lines: &mut [DiffLine], redacted_texts: &[Arc<str>; 2]) {
    let [old, new] = redacted_texts.each_ref().map(|text| text.lines().collect::<Vec<_>>());
    for line in lines {
        let redacted_line = match line.kind {
            DiffLineKind::Removed => old.get(line.old_number - 1),
            _ => new.get(line.new_number - 1),
        };
        if let Some(redacted_line) = redacted_line.filter(|text| text.contains(MASK)) {
            (line.text, line.changed_ranges) = ((*redacted_line).to_owned(), Vec::new());
        }
    }
}

fn compute_change_distances(lines: &mut [DiffLine]) {
    for index in 1..lines.len() {
        lines[index].distance_to_change =
            lines[index].distance_to_change.min(lines[index - 1].distance_to_change + 1);
    }
    for index in (1..lines.len()).rev() {
        lines[index - 1].distance_to_change =
            lines[index - 1].distance_to_change.min(lines[index].distance_to_change + 1);
    }
}

/// Returns whether `lines` are added, and their text, if they form a large enough changed block.
fn build_block_key(lines: &[DiffLine]) -> Option<(bool, String)> {
    let iter_texts = || lines.iter().map(|line| line.text.as_str());
    let is_block =
        lines.iter().all(|line| line.kind == lines[0].kind && line.kind != DiffLineKind::Context)
            && iter_texts().map(|text| text.trim().len()).sum::<usize>() >= MIN_BLOCK_BYTES;
    is_block.then(|| {
        (lines[0].kind == DiffLineKind::Added, iter_texts().collect::<Vec<_>>().join("\n"))
    })
}

/// Marks the blocks that are removed at one location and added unchanged at another.
pub fn mark_moved_blocks(files: &mut [FileDiff]) {
    if files.iter().all(|file| file.removed_line_count == 0) {
        return;
    }

    let block_keys: HashSet<_> = files
        .iter()
        .flat_map(|file| file.lines.windows(MIN_BLOCK_LINES))
        .filter_map(build_block_key)
        .collect();
    for lines in files.iter_mut().map(|file| &mut file.lines) {
        for index in 0..(lines.len() + 1).saturating_sub(MIN_BLOCK_LINES) {
            let window = &mut lines[index..index + MIN_BLOCK_LINES];
            if build_block_key(window)
                .is_some_and(|(is_added, text)| block_keys.contains(&(!is_added, text)))
            {
                window.iter_mut().for_each(|line| line.is_moved = true);
            }
        }
    }
}
