//! The command-line definition, which generates help, completions, the man page and
//! docs/commands.md.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum};
use strum::VariantArray;

use crate::checks::definition::CheckGroup;
use crate::clients::adapters::CLIENT_ADAPTERS;
use crate::clients::hook_config::status::ClientId;
use crate::error::Result;
use crate::stamps::record::StampVerdict;

const EXIT_CODES_HELP: &str = "Exit codes: 0 fine; 1 a condition is not met, or a request is refused; \
    2 bad usage, an unknown id or unreadable input.";

const VERIFY_EXAMPLES: &str = r#"Examples:
  countersign verify F4
  countersign verify F4 --test tests/test_cart.py --attach /tmp/badge.png
  countersign verify F5 -m "logged in and saw the badge""#;

const PROVE_EXAMPLES: &str = "Examples:
  countersign prove
  countersign prove F3 F4 --again";

const ASK_EXAMPLES: &str = r#"Examples:
  countersign ask feature F4 -m "the badge updates live" --wait 600
  countersign ask question -m "May guests check out?" --wait 600"#;

const NOTE_EXAMPLES: &str = r#"Examples:
  countersign note -m "round half up" --at src/cart.py:40
  countersign note --standing -m "add no dependency without asking"
  countersign note --drop 3f2a9c1d04be"#;

const EVALUATE_EXAMPLES: &str = "Examples:
  countersign evaluate plan
  countersign evaluate feature F3 F4
  countersign evaluate session --show";

const INIT_EXAMPLE: &str = "Example:
  countersign init --agent claude,codex --key ~/.ssh/id_ed25519 --yes";

const STAMP_EXAMPLES: &str = r#"Examples:
  countersign stamp feature F3 F4 --yes
  countersign stamp feature F5 --verdict revise -m "the total is wrong"
  countersign stamp session --override "the e2e server is down""#;

/// A terminal cockpit for the person who supervises a long-running coding agent
#[derive(Parser)]
#[command(name = "countersign", version, after_help = EXIT_CODES_HELP, max_term_width = 120)]
pub struct CliArgs {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true, display_order = 90)]
    pub directory: Option<PathBuf>,
    /// The feature list, instead of the one that is found
    #[arg(long, value_name = "FILE", global = true, display_order = 91)]
    pub features: Option<String>,
    /// The progress log, instead of the one that is found
    #[arg(long, value_name = "FILE", global = true, display_order = 92)]
    pub progress: Option<String>,
    /// Use REV as both baselines
    #[arg(long, value_name = "REV", global = true, display_order = 93)]
    pub since: Option<String>,
    /// Print the report as JSON
    #[arg(long, global = true, display_order = 94)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<CliCommand>,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Play a scripted agent against the real cockpit, in a scratch project
    Demo {
        /// A new or empty folder to keep the project in; a temporary one if absent
        dir: Option<PathBuf>,
        /// Play without pauses
        #[arg(long)]
        fast: bool,
    },
    /// Print the whole report; it runs none of the project's commands
    Status {
        /// One line, for a status bar or a prompt
        #[arg(long)]
        line: bool,
    },
    /// Run the startup or the clean-exit commands; exit 1 unless every row holds
    Check {
        /// The startup checklist, or the clean exit
        panel: CheckGroupArg,
    },
    /// List the findings since the review baseline; exit 1 on any alert
    Audit,
    /// Try features' tests without their work, in a scratch copy; exit 1 unless each fails there
    #[command(after_help = PROVE_EXAMPLES)]
    Prove {
        /// The features' ids; those that await review if absent
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        /// Run them even where an answer for this content is kept
        #[arg(long)]
        again: bool,
    },
    /// Name the commit that broke a feature, working in a scratch copy
    Bisect {
        /// The feature's id
        id: String,
    },
    /// Try the config's guardrails on today's files and the last 500 commits
    Guardrails {
        /// Reviewer: have the evaluator write one from this remark
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        draft: Option<String>,
    },

    /// Prove the guard by trying violations; exit 1 unless it is sound
    Doctor,
    /// List litter added since the review baseline
    Sweep {
        /// Move untracked litter to a trash
        #[arg(long, conflicts_with = "restore")]
        apply: bool,
        /// Bring it back
        #[arg(long)]
        restore: bool,
    },
    /// Print the handoff, a pull request's summary, the quality document or a trace
    Export {
        /// What to print
        what: ExportKind,
        /// For `pr`: judge the stamps as `gate --base REV` does, and start at the merge-base
        #[arg(long, value_name = "REV")]
        base: Option<String>,
    },
    /// Set two worktrees' reports side by side
    Compare {
        /// A worktree's folder, folder name or branch
        a: String,
        /// The other
        b: String,
    },
    /// Agent: name the feature to work on; exit 1 when nothing is ready
    Next,
    /// Agent: make a feature the active one
    Start {
        /// The feature's id
        id: String,
    },
    /// Agent: run a feature's command or tests, and mark it done if they pass
    #[command(after_help = VERIFY_EXAMPLES)]
    Verify {
        /// The feature's id
        id: String,
        /// What was done and seen; needed for a feature with no command and no tests
        #[arg(short, long, value_name = "EVIDENCE", allow_hyphen_values = true)]
        message: Option<String>,
        /// The feature's own tests, each by a part of its path or name
        #[arg(long, value_name = "PATTERN", num_args = 1..)]
        test: Vec<String>,
        /// Screenshots, logs or responses to keep for the reviewer
        #[arg(long, value_name = "FILE", num_args = 1..)]
        attach: Vec<PathBuf>,
    },
    /// Agent: set a feature aside
    Block {
        /// The feature's id
        id: String,
        /// What stands in the way
        #[arg(short, long, value_name = "WHY", allow_hyphen_values = true)]
        message: String,
    },
    /// Agent: request a checkpoint, or ask a question
    #[command(after_help = ASK_EXAMPLES)]
    Ask {
        /// question, plan, session, or feature ID
        #[arg(required = true)]
        subject: Vec<String>,
        /// The question, or what to look at
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
        /// Wait this long; exit 1 unless an answer or an approval comes
        #[arg(long, value_name = "SECS")]
        wait: Option<u64>,
    },
    /// Reviewer: make or adopt a key, settle the checks, wire the hooks and accept the config
    #[command(after_help = INIT_EXAMPLE)]
    Init {
        /// The clients to wire; those that are detected if absent
        #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = build_client_parser())]
        agent: Vec<ClientId>,
        /// An encrypted or hardware OpenSSH key, used and protected where it lies
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: take the hooks out; the ledger, config and key stay
    Uninstall {
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: sign a verdict
    #[command(after_help = STAMP_EXAMPLES)]
    Stamp(StampArgs),
    /// Reviewer: get a second opinion; exit 1 unless all is met, and 2 if there is none
    #[command(after_help = EVALUATE_EXAMPLES)]
    Evaluate {
        /// plan, plan ID…, feature ID…, or session
        #[arg(required = true)]
        subject: Vec<String>,
        /// Print the prompt, and send nothing
        #[arg(long)]
        show: bool,
        #[command(flatten)]
        yes: ConfirmArgs,
    },

    /// Reviewer: leave the agent a note
    #[command(after_help = NOTE_EXAMPLES)]
    Note {
        /// The note
        #[arg(
            short,
            long,
            value_name = "TEXT",
            allow_hyphen_values = true,
            required_unless_present = "drop"
        )]
        message: Option<String>,
        /// The place that it is about
        #[arg(long, value_name = "PATH[:LINE]")]
        at: Option<String>,
        /// Put it in every briefing, in every worktree, until it is dropped
        #[arg(long, conflicts_with = "at")]
        standing: bool,
        /// Drop a standing note; all of them if ID is absent
        #[arg(long, value_name = "ID", conflicts_with_all = ["message", "at"])]
        drop: Option<Option<String>>,
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: answer the agent's question; it grants nothing
    Answer {
        /// The question's id; the newest open one if absent
        id: Option<String>,
        /// The answer
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: print a JSON line, and run your notify_command, each time that you are needed
    Watch {
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: allow the agents of all worktrees nothing but reading
    Pause {
        /// What the agent is told
        #[arg(short, long, value_name = "WHY", allow_hyphen_values = true)]
        message: Option<String>,
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: end the pause
    Resume {
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: accept a teammate's key from .countersign/signers
    Trust {
        /// Its name or fingerprint; each untrusted key in turn if absent
        who: Option<String>,
        /// Stop trusting it
        #[arg(long, requires = "who")]
        remove: bool,
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: bring back missing stamps, settle conflict markers and set bad lines aside
    Repair {
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// Reviewer: run the agent with your store read-only and your key hidden
    #[command(after_help = "Example:\n  countersign sandbox -- claude")]
    Sandbox {
        /// The agent's command line, after --
        #[arg(required = true, last = true)]
        agent: Vec<OsString>,
        #[command(flatten)]
        yes: ConfirmArgs,
    },
    /// CI: exit 1 unless the ledger verifies and this tree is approved; needs no key
    Gate {
        /// The revision that this branch would merge into; its signers are the ones believed
        #[arg(long, value_name = "REV")]
        base: String,
    },
    /// Answer one event of an agent's client, read from stdin
    Hook {
        /// After a stop: wait for a note, and exit 2 with it
        #[arg(long)]
        wake: bool,
    },
    /// Print shell completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

#[derive(clap::Args)]
pub struct ConfirmArgs {
    /// Answer every question but the passphrase
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(clap::Args)]
pub struct StampArgs {
    /// plan, session, seen, feature ID…, or finding ID…
    #[arg(required = true)]
    pub subject: Vec<String>,
    /// What you say of it
    #[arg(long, default_value = "approve", value_parser = build_verdict_parser())]
    pub verdict: StampVerdict,
    /// A note; it is signed, and reaches the agent
    #[arg(short, long, value_name = "NOTE", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Approve over a check that does not hold; the reason is signed
    #[arg(long = "override", value_name = "REASON", allow_hyphen_values = true)]
    pub override_reason: Option<String>,
    /// A session's score in one of the config's rubric dimensions
    #[arg(long, value_name = "NAME=N", value_delimiter = ',', value_parser = parse_score)]
    pub score: Vec<(String, u8)>,
    /// With revise: leave the feature's state in the list as it is
    #[arg(long)]
    pub no_reopen: bool,
    #[command(flatten)]
    pub yes: ConfirmArgs,
}

/// The command-line form of a `CheckGroup`.
#[derive(Clone, Copy, ValueEnum)]
pub enum CheckGroupArg {
    Startup,
    Exit,
}

impl From<CheckGroupArg> for CheckGroup {
    fn from(group: CheckGroupArg) -> Self {
        match group {
            CheckGroupArg::Startup => Self::Startup,
            CheckGroupArg::Exit => Self::Exit,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExportKind {
    /// Where the work stands, for whoever takes over
    Handoff,
    /// At most 40 lines for a pull request
    Pr,
    /// Trends, cleanup tasks and each rule's record
    Quality,
    /// The sessions as OTLP JSON
    Trace,
}

fn build_client_parser() -> impl TypedValueParser<Value = ClientId> {
    PossibleValuesParser::new(CLIENT_ADAPTERS.iter().map(|adapter| adapter.name())).map(ClientId)
}

fn build_verdict_parser() -> impl TypedValueParser<Value = StampVerdict> {
    PossibleValuesParser::new(StampVerdict::VARIANTS.iter().map(StampVerdict::into_str))
        .try_map(|word| word.parse::<StampVerdict>())
}

fn parse_score(text: &str) -> Result<(String, u8), &'static str> {
    text.split_once('=')
        .and_then(|(name, score)| Some((name.to_owned(), score.parse().ok()?)))
        .ok_or("write it as NAME=N")
}
