//! Determines whether a feature has reached a usage limit.

use crate::monitor::usage::{FeatureUsage, TokenUsage, UsageLimits};
use crate::plan::feature::{Feature, FeatureState};
use crate::project::snapshot::ProjectState;
use crate::util::text;
use crate::util::time::UnixMillis;

/// Returns the block reason for the first of `limits` that `usage` has reached, if any.
pub fn describe_reached_limit(
    limits: &UsageLimits,
    usage: &FeatureUsage,
    now: UnixMillis,
) -> Option<String> {
    let totals = usage.totals_at(now);
    let baseline = usage.limit_baseline;
    let count_tokens = |tokens: Option<TokenUsage>| tokens.map_or(0, TokenUsage::total);

    let attempts = totals.attempts.saturating_sub(baseline.attempts);
    let minutes = totals.millis.saturating_sub(baseline.millis) as f64 / 60_000.0;
    let tokens = count_tokens(totals.tokens).saturating_sub(count_tokens(baseline.tokens));

    let description = match *limits {
        UsageLimits { max_attempts: Some(limit), .. } if attempts >= limit => {
            format!("{} to verify it", text::format_count(limit as usize, "failed attempt"))
        }
        UsageLimits { max_minutes: Some(limit), .. } if minutes >= limit => {
            format!("{limit} minutes")
        }
        UsageLimits { max_tokens: Some(limit), .. } if tokens >= limit => format!("{limit} tokens"),
        _ => return None,
    };
    Some(format!("it reached the limit of {description}"))
}

/// The action to take on a feature that has reached a limit.
#[derive(Debug, PartialEq)]
pub enum LimitAction {
    Block(String),
    /// The reviewer has acted since the feature was blocked, so its limits are reset.
    Release,
}

/// Returns the action for `feature` if it is open and has reached a limit.
pub fn find_limit_action(
    state: &ProjectState,
    feature: &Feature,
    now: UnixMillis,
) -> Option<LimitAction> {
    let worktree_usage = &state.current_worktree.usage;
    let usage = worktree_usage.features.get(&feature.id).filter(|_| !feature.state.is_closed())?;
    let reason =
        describe_reached_limit(&state.settings.config.limits, usage, now).filter(|_| {
            state.list.list.as_ref().is_some_and(|list| worktree_usage.plan.matches(list))
        })?;

    let is_released = usage
        .blocked_at
        .is_some_and(|blocked_at| state.last_reviewer_activity() > Some(blocked_at));
    Some(if is_released { LimitAction::Release } else { LimitAction::Block(reason) })
}

/// Returns the action for each feature at a limit that is neither blocked nor awaiting review.
pub fn list_limit_actions(state: &ProjectState, now: UnixMillis) -> Vec<(&Feature, LimitAction)> {
    let features = state.list.list.iter().flat_map(|list| list.iter());
    let candidates = features
        .filter(|feature| feature.state != FeatureState::Blocked && !feature.is_awaiting_review);
    candidates
        .filter_map(|feature| Some((feature, find_limit_action(state, feature, now)?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::usage::UsageTotals;

    #[test]
    fn limits_are_measured_from_the_baseline() {
        let tokens = Some(TokenUsage { input: 900, output: 100 });
        let usage = FeatureUsage {
            attempts: 3,
            millis: 60_000,
            active_since: Some(UnixMillis(0)),
            tokens,
            ..FeatureUsage::default()
        };
        let no_limits = UsageLimits::default();
        let cases = [
            (no_limits, None),
            (
                UsageLimits {
                    max_attempts: Some(4),
                    max_minutes: Some(2.5),
                    max_tokens: Some(1001),
                },
                None,
            ),
            (
                UsageLimits { max_attempts: Some(3), ..no_limits },
                Some("3 failed attempts to verify it"),
            ),
            (UsageLimits { max_minutes: Some(2.0), ..no_limits }, Some("2 minutes")),
            (UsageLimits { max_tokens: Some(1000), ..no_limits }, Some("1000 tokens")),
        ];

        for (limits, description) in cases {
            let expected =
                description.map(|description| format!("it reached the limit of {description}"));
            assert_eq!(describe_reached_limit(&limits, &usage, UnixMillis(60_000)), expected);

            let limit_baseline = UsageTotals { attempts: 1, millis: 1, tokens };
            assert_eq!(
                describe_reached_limit(
                    &limits,
                    &FeatureUsage { limit_baseline, ..usage.clone() },
                    UnixMillis(60_000)
                ),
                None
            );
        }
    }
}
