//! The table of actions, from which dispatch, the footer, help, the palette and the docs derive.

/// The group that an action belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ActionScope {
    Navigation,
    Command,
    Global,
    /// These bindings take precedence while a diff is open.
    Diff,
}

impl ActionScope {
    /// Every scope with its heading, in the order of the help page.
    pub const ALL: [(Self, &str); 4] = [
        (Self::Command, "Acting"),
        (Self::Navigation, "Moving"),
        (Self::Diff, "In a diff"),
        (Self::Global, "The cockpit"),
    ];
}

/// An action's name in `cockpit.toml`, its default keys and its help text.
pub struct ActionSpec {
    pub action: Action,
    pub name: &'static str,
    pub scope: ActionScope,
    pub default_keys: &'static str,
    pub help: &'static str,
}

macro_rules! actions {
    ($($variant:ident $scope:ident $keys:literal $help:literal,)+) => {
/// A command that a key can be bound to.
        #[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
        #[strum(serialize_all = "snake_case", const_into_str)]
        pub enum Action {
            $($variant,)+
/// Switches to the tab at this index of `TABS`, which also provides the action's name.
            Tab(usize),
        }

/// The specification of every action except [`Action::Tab`].
        pub const ACTIONS: &[ActionSpec] = &[$(ActionSpec {
            action: Action::$variant,
            name: Action::$variant.into_str(),
            scope: ActionScope::$scope,
            default_keys: $keys,
            help: $help,
        }),+];
    };
}

actions! {
    Open Command "enter" "open the selected row",
    Run Command "r" "run the selected check, or its panel's",
    RunAll Command "R" "run the clean-exit checks",
        Prove Command "o" "prove the selected or marked features anew",
    ProveAll Command "O" "prove all that awaits review",
    ChooseTests Command "c" "confirm or pick the feature's tests",
    GoToTest Command "f" "open the failing test at its line, or else the first",
    Attachments Command "i" "look at what the agent attached",
    Bisect Command "B" "find the commit that broke the feature",
    Evaluate      Command "E"      "get a second opinion on the feature, plan or session",
    GoToQuote     Command "J"      "go to the line that the second opinion quotes",
    SendUnmet     Command "U"      "send the agent what the second opinion finds unmet",
    Cancel Command "x" "cancel what is running",
    Stamp Command "s" "stamp the selected or marked: approve, revise, reject",
    StampSession Command "S" "stamp the session",
    StampPlan Command "P" "stamp the plan",
    StampSeen Command "M" "stamp as seen: move the review baseline",
    Revoke Command "u" "revoke the selected stamp",
    Mark Command "space" "mark a feature or finding; in a diff, tick the file as seen",
    MarkAll Command "A" "mark all in this section, but for failing or suspect features",
    Diff Command "d" "show the diff; for a stamped feature, since its stamp",
    WholeDiff Command "D" "show a feature's whole diff",
    Note Command "n" "leave the agent a note; in a diff, on this line",
    Answer Command "Q" "answer the agent's question",
    StandingNotes Command "N" "add or drop a note that is in every briefing",
    Forbid        Command "F"      "make a guardrail of this note, line or finding",
    Pause Command "p" "pause or resume the agent",
    Start Command "t" "start the feature",
    Verify Command "v" "verify the feature, and mark it done",
    Block Command "b" "block the feature",
    Accept Command "a" "read and accept a changed config",
    Rerun Command "W" "switch re-running on change on or off",
    Edit Command "e" "open the file in $EDITOR",
    Copy Command "y" "copy to the clipboard",
    Down Navigation "j down" "down",
    Up Navigation "k up" "up",
    PageDown Navigation "pagedown ctrl-d" "a page down",
    PageUp Navigation "pageup ctrl-u" "a page up",
    Top Navigation "g home" "to the top",
    Bottom Navigation "G end" "to the end",
    Right Navigation "tab l right" "next panel or section; in a diff, scroll right",
    Left Navigation "backtab h left" "previous panel or section; in a diff, scroll left",
    Filter Navigation "/" "filter the list; in a diff, search",
    Zoom Navigation "z" "zoom on the panel; in a diff, read the whole detail",
    Back Navigation "esc" "close, or clear the filter and marks",
    NextFile Diff "] tab" "next file",
    PreviousFile Diff "[ backtab" "previous file",
    NextHunk Diff "}" "next hunk",
    PreviousHunk Diff "{" "previous hunk",
    NextMatch Diff "." "next match",
    PreviousMatch Diff "," "previous match",
    Fold Diff "enter" "fold or unfold the file",
    Wrap Diff "w" "wrap long lines",
    MoreContext  Diff "+ ="       "show more unchanged lines",
    LessContext  Diff "-"         "show fewer",
    SideBySide   Diff "|"         "side by side, where there is room, or not",
    Approve      Diff "a"         "approve or acknowledge, and go on; you sign at the end",
    Skip         Diff ">"         "go on to the next, and leave this one",
    TickStep     Diff "t"         "tick the feature's next step as walked",
    UntickStep   Diff "u"         "take the last tick back",
    Agents Global "@" "see the agents, and what each has done",
    Alarms Global "!" "read the alerts",
    Worktrees Global "w" "see the worktrees, and switch",
    Lists Global "L" "see the plans, and switch",
    Quality       Global "%"     "see how the project's quality is going",
    Themes Global "T" "pick a theme",
    Lock Global "K" "forget the unlocked key now",
    Palette Global ": ctrl-p" "the command palette",
    Help Global "?" "this help",
    Reload Global "ctrl-l" "read everything again",
    Suspend Global "ctrl-z" "suspend to the shell",
    Quit Global "q ctrl-c" "close; quit",
}
