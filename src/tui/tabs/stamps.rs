//! The Stamps tab: every ledger record, grouped by whether it is still valid.

use super::item::{ItemTarget, PaneItem, append_item_section};
use super::pane::{LayoutConstraints, Pane, ProjectView, format_right_title};
use crate::project::report::{RecordStatus, StampCounts};
use crate::stamps::record::StampVerdict;
use crate::tui::style::text::{StyledLine, styled};
use crate::tui::style::theme::StyleRole;

/// The only pane of the Stamps tab.
pub struct StampsPane;

impl Pane for StampsPane {
    fn name(&self) -> &'static str {
        "Stamps"
    }

    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem> {
        let mut items = Vec::new();
        let invalid_items =
            view.snapshot.state.ledger.invalid_lines.iter().take(1000).map(|line| {
                PaneItem::new(
                    ItemTarget::Message(format!(
                        "Line {} grants nothing: {}.\n\n{}",
                        line.line_number, line.error, line.text
                    )),
                    styled(StyleRole::Fail, "✗ ").with_span(
                        StyleRole::Text,
                        format!("line {}: {}", line.line_number, line.error),
                    ),
                )
            });
        append_item_section(&mut items, StyleRole::Fail, "INVALID", invalid_items);
        append_item_section(
            &mut items,
            StyleRole::Strong,
            "IN FORCE",
            view.report
                .records
                .iter()
                .filter(|status| status.invalidation_reason.is_none())
                .map(|status| build_record_item(view, status)),
        );

        append_item_section(
            &mut items,
            StyleRole::Strong,
            "LAPSED",
            view.report
                .records
                .iter()
                .filter(|status| status.invalidation_reason.is_some())
                .map(|status| build_record_item(view, status)),
        );
        items
    }

    fn empty_message(&self, _view: &ProjectView) -> &'static str {
        "No stamps yet. Press s on a feature, P for the plan or S for the session."
    }

    fn right_title(&self, view: &ProjectView, _room: LayoutConstraints) -> StyledLine {
        let StampCounts { valid, invalid, missing } = view.report.stamps;
        format_right_title(&format!("{valid} valid, {invalid} invalid, {missing} missing"))
    }
}

fn build_record_item(view: &ProjectView, status: &RecordStatus) -> PaneItem {
    let stamp = &status.record.stamp;
    let role = match stamp.verdict {
        _ if status.invalidation_reason.is_some() => StyleRole::Dim,
        StampVerdict::Approve => StyleRole::Pass,
        StampVerdict::Reject => StyleRole::Fail,
        StampVerdict::Revise | StampVerdict::Revoke => StyleRole::Warn,
    };
    let time = view.snapshot.clock.format_short(stamp.timestamp);
    let annotation = status.invalidation_reason.as_ref().unwrap_or(&stamp.signer);

    let text = styled(StyleRole::Dim, format!("{time} "))
        .with_span(role, format!("{:<8}", stamp.verdict))
        .with_span(StyleRole::Text, stamp.payload.subject().to_string())
        .with_span(StyleRole::Fail, if status.is_missing { " missing" } else { "" })
        .with_span(StyleRole::Dim, format!("  {annotation}"));
    PaneItem::new(ItemTarget::Record(status.record.id.clone()), text)
}
