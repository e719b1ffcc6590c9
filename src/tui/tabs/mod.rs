//! The content of the tabs. Each tab has one file here and one entry in [`TABS`].

pub mod agent;
pub mod board;
pub mod cockpit;
pub mod item;
pub mod log;
pub mod pane;
pub mod review;
mod stamps;

use self::board::BoardTabPane;
use self::cockpit::COCKPIT_PANES;
use self::log::LogPane;
use self::pane::{Pane, PaneId};
use self::review::ReviewPane;
use self::stamps::StampsPane;

/// A named group of panes.
pub struct Tab {
    pub name: &'static str,
    pub panes: &'static [&'static dyn Pane],
}

/// All tabs. Each one's default key is its 1-based position, and its action name is its
/// name in lower case.
pub const TABS: &[Tab] = &[
    Tab { name: "Cockpit", panes: COCKPIT_PANES },
    Tab { name: "Board", panes: &[&BoardTabPane] },
    Tab { name: "Review", panes: &[&ReviewPane] },
    Tab { name: "Log", panes: &[&LogPane] },
    Tab { name: "Stamps", panes: &[&StampsPane] },
];

impl PaneId {
    /// Returns the pane that this id refers to.
    pub fn pane(self) -> &'static dyn Pane {
        TABS[self.tab].panes[self.index]
    }
}
