//! Prepares and signs stamps, and caches the unlocked key for a limited time.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::project::loader::load_report;
use crate::project::workspace::Workspace;
use crate::stamps::ledger::key::StampSigner;
use crate::stamps::record::StampVerdict;
use crate::stamps::signing::{
    PreparedStamps, SigningOutcome, StampTarget, confirm_and_sign, load_signing_key, prepare_stamps,
};
use crate::tui::state::effect::{AppEvent, SignRequest};
use crate::util::text;

/// The unlocked signing key and its expiry time.
#[derive(Clone, Default)]
pub struct KeyCache(Arc<Mutex<Option<(StampSigner, Instant)>>>);

impl KeyCache {
    /// Drops the cached key. Returns `false` if the mutex is poisoned and the key may remain.
    pub fn clear(&self) -> bool {
        self.0.lock().map(|mut slot| *slot = None).is_ok()
    }

    /// Fails if `text` contains the passphrase of the unlocked key.
    pub fn reject_passphrase(&self, text: &str) -> Result<()> {
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if slot.as_ref().is_some_and(|(signer, _)| signer.is_passphrase_in(text)) {
            return Err(Error::refused(
                "nothing was sent: the text contains your passphrase",
                "Remove it: the agent reads this text.",
            ));
        }
        Ok(())
    }

    /// Signs `request`, unlocking the key if it is not cached, and sends the result to `events`.
    pub fn sign_stamp(
        self,
        workspace: &Workspace,
        request: &SignRequest,
        events: Sender<AppEvent>,
    ) {
        let Ok(mut slot) = self.0.lock() else { return };
        let signer = match slot.take() {
            Some((signer, _)) => Ok(signer),
            None => load_signing_key(workspace).and_then(|key| key.unlock(&request.passphrase)),
        };
        let outcome = match &signer {
            Ok(signer) => confirm_and_sign(workspace, &request.prepared, &request.decision, signer),
            Err(error) => Err(error.clone()),
        };

        // A hardware token is queried for every signature, so it is not cached.
        let unlock_duration = Duration::from_secs(60 * request.unlock_minutes);
        if !unlock_duration.is_zero() && !request.is_hardware_key {
            *slot = signer.ok().map(|signer| (signer, Instant::now() + unlock_duration));
        }
        _ = events.send(AppEvent::KeyUnlocked(slot.is_some()));
        drop(slot);

        let message =
            outcome.map(|outcome| format_signed_message(&outcome, request.decision.verdict));
        _ = events.send(AppEvent::StampSigned(message));
        thread::spawn(move || self.clear_after(unlock_duration, &events));
    }

    /// Drops the key after `unlock_duration`, unless a later stamp has extended its expiry time.
    fn clear_after(&self, unlock_duration: Duration, events: &Sender<AppEvent>) {
        thread::sleep(unlock_duration);
        let Ok(mut slot) = self.0.lock() else { return };
        if slot.take_if(|(_, expires_at)| *expires_at <= Instant::now()).is_some() {
            _ = events.send(AppEvent::KeyUnlocked(false));
        }
    }
}

/// Returns the stamps to sign for `target`, and whether the key is on a hardware token.
pub fn prepare_signing(
    workspace: &Workspace,
    target: &StampTarget,
) -> Result<(PreparedStamps, bool)> {
    let (snapshot, report) = load_report(workspace);
    let prepared = prepare_stamps(&snapshot, &report, target)?
        .with_pre_rebase_answers(workspace, &snapshot, &report);
    Ok((prepared, load_signing_key(workspace)?.is_hardware()))
}

fn format_signed_message(outcome: &SigningOutcome, verdict: StampVerdict) -> String {
    let subjects = outcome.records.iter().map(|record| record.stamp.payload.subject().to_string());
    let warning = outcome.warnings.first().map(ToString::to_string).unwrap_or_default();
    format!("Signed: {verdict} {}. {warning}", text::join_truncated(subjects, 3))
}
