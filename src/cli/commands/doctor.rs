//! The `doctor` subcommand: runs the guard's self-tests and prints each client's status.

use serde_json::json;

use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_json, print_line};
use crate::clients::adapters::find_adapter;
use crate::clients::hook_config::status::GuardState;
use crate::error::{Error, Result};
use crate::guard::doctor::run_self_tests;
use crate::guard::status::compute_guard_status;
use crate::project::state_loader::ProjectStateLoader;
use crate::util::time::UnixMillis;

/// Runs the self-tests for every installed client. Succeeds if the guard passes them.
pub fn run_doctor_command(context: &CommandContext) -> Result<ExitStatus> {
    if let Some(version) = context.workspace.git.find_unsupported_version()? {
        let cause =
            format!("{version} is too old: it takes a setting of ours for a program to run");
        return Err(Error::refused(cause, "Install git 2.36 or later."));
    }

    let results = run_self_tests(&context.workspace)?;
    let guard = compute_guard_status(
        &ProjectStateLoader::new(&context.workspace).load(),
        UnixMillis::now(),
    );
    if context.is_json {
        print_json(
            &json!({"schema": 1, "sound": guard.has_passed_self_test, "guard": guard, "trials": results}),
        );
        return Ok(guard.has_passed_self_test);
    }

    for installation in &guard.clients {
        let caveat =
            find_adapter(&installation.client).and_then(|adapter| adapter.self_test_caveat());
        let caveat = caveat.map_or_else(String::new, |caveat| format!(" ({caveat})"));
        print_line(format!("{}: {}{caveat}", installation.client, installation.file));

        for result in results.iter().filter(|result| result.client == installation.client) {
            print_line(if result.ok {
                format!("  ✓ {:<7} {}", result.expected, result.call)
            } else {
                format!("  ✗ not {}: {} ({})", result.expected, result.call, result.detail)
            });
        }

        for error in &installation.errors {
            print_line(format!("  ✗ {}. {}", error.cause, error.fix));
        }

        for state in find_adapter(&installation.client)
            .iter()
            .flat_map(|adapter| adapter.unreported_states())
        {
            print_line(format!("  – it sends no event for `{state}`"));
        }

        if let Some(step) = &installation.pending_trust_step {
            print_line(format!(
                "  {} {}. {}",
                if installation.is_untrusted { "✗" } else { "!" },
                step.cause,
                step.fix
            ))
        }
    }

    print_line(match guard.state {
        GuardState::Off => {
            "The guard is off: no hook is installed for this project. Run `countersign init`."
        }
        _ if guard.has_passed_self_test
            && guard
                .clients
                .iter()
                .any(|installation| installation.pending_trust_step.is_some()) =>
        {
            "The wiring is sound, but is not known to guard anything until the client trusts it."
        }
        _ if guard.has_passed_self_test => {
            "The guard is sound. It cannot see inside programs: `countersign sandbox -- AGENT` \
             adds the wall that can."
        }
        _ => "The guard is not sound. Mend what is marked ✗, or run `countersign init` again.",
    });
    Ok(guard.has_passed_self_test)
}
