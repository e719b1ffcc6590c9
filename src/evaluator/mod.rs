//! Runs an evaluation, validates the response, and saves it in the reviewer's store.

pub mod background_queue;
mod checkout;
pub mod evaluation;
pub mod guardrail;
mod program;
mod prompt;
mod prompt_context;
pub mod response;
pub mod results;
pub mod trajectory;

use std::sync::Arc;

use serde_json::Value;

use self::checkout::EvaluatorCheckout;
use self::evaluation::{CriterionResult, Evaluation, EvaluatorConfig, EvaluatorProgram};
use self::program::{build_evaluator_error, run_evaluator};
use self::prompt::{build_prompt, build_response_schema};
use self::prompt_context::PromptContext;
use self::response::{Criterion, QuoteSource, ResponseItem, validate_response_items};
use self::results::{
    compute_plan_digest, format_unmet_criteria_note, is_contract_review_requested,
};
use crate::checks::consent::{ConsentRequest, find_unaccepted_checks};
use crate::checks::definition::{Check, CheckId, CheckOrigin, CheckOwner};
use crate::config::settings::MAX_RUBRIC_SCORE;
use crate::error::{Error, Result};
use crate::fs::decode::decode_text;
use crate::monitor::messages::SubjectRef;
use crate::monitor::messages::operations::send_note;
use crate::plan::identity::FeatureRef;
use crate::process::job::CancellationToken;
use crate::project::config_loader::read_list_text;
use crate::project::loader::load_report;
use crate::project::report::ProjectReport;
use crate::project::snapshot::{ProjectSnapshot, ProjectState};
use crate::project::workspace::Workspace;
use crate::util::paths::CONFIG_FILE;
use crate::util::text;
use crate::util::time::UnixMillis;

const MAX_STORED_EVALUATIONS: usize = 500;

/// Returns the evaluator config, or an error if it is missing or the config is invalid.
pub fn require_evaluator(state: &ProjectState) -> Result<&EvaluatorConfig> {
    if let Some(error) = state.settings.fatal_error() {
        return Err(Error::input(format!("{}: {error}", CONFIG_FILE), "Mend it."));
    }

    state.settings.config.evaluator.as_ref().ok_or_else(|| {
        let fix = format!(
            "Put `client = \"claude\"`, `client = \"codex\"` or a `command` under [evaluator] in \
             {}, and accept that with `countersign init`.",
            CONFIG_FILE
        );
        Error::input("no opinion: no evaluator is configured", fix)
    })
}

/// Returns a consent request if the user has not accepted `evaluator` in its current form.
pub fn find_pending_evaluator_consent(
    workspace: &Workspace,
    evaluator: &EvaluatorConfig,
) -> Result<Vec<ConsentRequest>> {
    let owner = CheckOwner::Project(CheckId::Smoke);
    let steps = vec![evaluator.to_consent_step()];
    find_unaccepted_checks(
        workspace,
        &[Check { owner, steps, origin: CheckOrigin::Config, selection: None }],
    )
}

/// Returns the notice that lists what data is sent, and to which program.
pub fn format_disclosure_notice(evaluator: &EvaluatorConfig) -> Vec<String> {
    let permissions = match (&evaluator.program, evaluator.can_run_commands) {
        (EvaluatorProgram::Command(_), _) => "It runs with your rights, in that copy.",
        (EvaluatorProgram::Client(_), true) => {
            "It uses your own account, and may run commands with your rights."
        }
        (EvaluatorProgram::Client(_), false) => "It uses your own account, and may only read.",
    };

    vec![
        format!("This will be sent to `{}`, and so to any service that it uses:", evaluator.name()),
        "- for a plan, its criteria;".into(),
        "- for a feature, its criteria, diff, test results, the app's output and attachments;"
            .into(),
        "- for a session, the agent's tool calls and their results;".into(),
        "- your notes on the last five stamps that disagreed with it.".into(),
        format!("It can also read a scratch copy of the project. {permissions}"),
        "Credential files are withheld. Secrets that are recognised are masked.".into(),
    ]
}

/// The prompt and context for evaluating one subject.
pub struct EvaluationRequest {
    subject: SubjectRef,
    context: PromptContext,
    pub prompt: String,
}

/// Builds the request for `subject`, which is a session, a feature or a plan.
pub fn build_evaluation_request(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    subject: &SubjectRef,
) -> Result<EvaluationRequest> {
    let state = &*snapshot.state;
    let evaluator = require_evaluator(state)?;
    let redactor = workspace.load_redactor();

    let context = if subject.has_kind(SubjectRef::SESSION) {
        PromptContext::for_session(snapshot, redactor)?
    } else {
        let list = state.list.require_list()?;
        let index = subject.id.as_deref().map(|id| list.require_index(id)).transpose()?;
        match index
            .filter(|_| subject.has_kind(SubjectRef::FEATURE))
            .and_then(|index| report.board.as_ref()?.get(index))
        {
            Some(feature) => PromptContext::for_feature(workspace, snapshot, feature, redactor)?,
            None => PromptContext::for_plan(list, subject.id.as_deref(), redactor),
        }
    };
    Ok(EvaluationRequest {
        subject: subject.clone(),
        prompt: build_prompt(evaluator, state, &context),
        context,
    })
}

/// Runs the evaluator on `subject` and stores the evaluation. If the agent requested a review of
/// the feature's criteria, also sends it the result as a note.
pub fn evaluate_subject(
    workspace: &Workspace,
    subject: &SubjectRef,
    cancel: &CancellationToken,
) -> Result<Arc<Evaluation>> {
    let (snapshot, report) = load_report(workspace);
    let state = &*snapshot.state;
    let tree = snapshot.tree.require_ready()?;
    let evaluator = require_evaluator(state)?;
    let request = build_evaluation_request(workspace, &snapshot, &report, subject)?;

    let redactor = &request.context.redactor;
    let checkout =
        EvaluatorCheckout::new(workspace, state, tree, redactor, evaluator.can_run_commands)?;
    for (path, bytes) in &request.context.extra_files {
        checkout.write_file(path, bytes, false)?;
    }
    let schema = build_response_schema(state);
    let mut response =
        run_evaluator(evaluator, &checkout, (&request.prompt, &schema), redactor, cancel)?;
    redactor.redact_json(&mut response);

    let items =
        extract_criterion_results(workspace, &snapshot, &request, &response).ok_or_else(|| {
            build_evaluator_error(evaluator, "answered with JSON that has no `items`")
        })?;
    let evaluation = Arc::new(Evaluation {
        items,
        scores: extract_scores(&response),
        ..create_empty_evaluation(&snapshot, &report, request)?
    });
    store_evaluation(workspace, &evaluation)?;

    let subject_feature = state
        .list
        .list
        .iter()
        .flat_map(|list| list.iter())
        .find(|feature| subject.id.as_ref() == Some(&feature.id));
    if let Some(feature) = subject_feature.filter(|feature| {
        subject.has_kind(SubjectRef::PLAN) && is_contract_review_requested(&report, feature)
    }) {
        let format_no_objection = || {
            format!(
                "A second opinion has no objection to the criteria ({}).",
                evaluation.format_counts()
            )
        };
        let note = format_unmet_criteria_note(&evaluation).unwrap_or_else(format_no_objection)
            + "\nThis is advice, and no stamp.";
        send_note(workspace, &note, Some(format!("feature {}", feature.id)))?;
    }
    Ok(evaluation)
}

/// Returns the text in which to search for a quote from `path`. It is read from the real work tree,
/// since the evaluator may have modified its checkout.
fn read_quote_source(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
    request: &EvaluationRequest,
    path: &str,
) -> Option<String> {
    let state = &*snapshot.state;
    let context = &request.context;
    let is_plan = request.subject.has_kind(SubjectRef::PLAN);
    if request.subject.has_kind(SubjectRef::SESSION) || is_plan && path.is_empty() {
        return Some(context.sections.iter().flat_map(|(_, data)| [data, "\n"]).collect());
    }
    if is_plan && state.list.is_state_file(path) {
        let text = read_list_text(&workspace.join_path(path)).ok()??;
        return Some(context.redactor.redact(&text).into_owned());
    }

    // A read error makes the quote unverifiable, which leaves its item unsure.
    let tree = snapshot.tree.as_ready()?;
    let read_project_file = || {
        EvaluatorCheckout::read_redacted_file(workspace, state, tree, &context.redactor, path)
            .ok()?
    };
    context
        .extra_files
        .get(path)
        .cloned()
        .or_else(read_project_file)
        .map(|bytes| decode_text(&bytes))
}

/// Returns the validated items of `response`, or `None` if it has none or the tree is not loaded.
fn extract_criterion_results(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
    request: &EvaluationRequest,
    response: &Value,
) -> Option<Vec<CriterionResult>> {
    snapshot.tree.as_ready()?;
    let context = &request.context;
    let is_plan = request.subject.has_kind(SubjectRef::PLAN);
    let read_text = |path: &str| read_quote_source(workspace, snapshot, request, path);

    let response_items: Vec<ResponseItem> =
        response["items"].as_array()?.iter().take(2000).map(ResponseItem).collect();
    // The response repeats the redacted criteria, but the evaluation stores the originals.
    let redact_criterion = |criterion: &Criterion| Criterion {
        feature_id: criterion.feature_id.clone(),
        text: context.redactor.redact(&criterion.text).into_owned(),
    };
    let mut items = validate_response_items(
        &Vec::from_iter(context.criteria.iter().map(redact_criterion)),
        &response_items,
        &QuoteSource { read_text: &read_text, is_quote_required: !is_plan },
    );
    for (item, criterion) in items.iter_mut().zip(&context.criteria) {
        item.criterion = criterion.to_line();
    }
    if request.subject.has_kind(SubjectRef::SESSION) {
        items.iter_mut().for_each(|item| (item.path, item.line) = (None, None));
    }
    if context.omitted_criteria_count > 0 {
        let remainder = format!("{} more criteria", context.omitted_criteria_count);
        items.push(CriterionResult::unsure(&remainder, "They were past the limit, and not sent."));
    }
    Some(items).filter(|items| !items.is_empty())
}

fn extract_scores(response: &Value) -> std::collections::BTreeMap<String, u8> {
    let parse_score = |(name, value): (&String, &Value)| {
        let score =
            u8::try_from(value.as_u64()?).ok().filter(|score| *score <= MAX_RUBRIC_SCORE)?;
        Some((text::truncate_chars(name, 40), score))
    };
    response["scores"].as_object().into_iter().flatten().filter_map(parse_score).take(20).collect()
}

/// Creates the evaluation for `request`, without items or scores.
fn create_empty_evaluation(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    request: EvaluationRequest,
) -> Result<Evaluation> {
    let subject = request.subject;
    let list = snapshot.state.list.list.as_deref();
    let board = report.board.as_ref();
    let feature = subject.feature_id().and_then(|id| board?.get(board?.find_index(id)?));

    let content_digest = match list.filter(|_| subject.has_kind(SubjectRef::PLAN)) {
        Some(list) => compute_plan_digest(list, subject.id.as_deref()),
        None => snapshot.tree.require_ready()?.fingerprint.clone(),
    };
    Ok(Evaluation {
        plan: list.map(|list| list.to_plan_ref()).unwrap_or_default(),
        feature: feature.map(|(feature, _)| FeatureRef::from_feature(feature)),
        work_digest: feature.map(|(feature, status)| status.compute_review_digest(feature)),
        timestamp: UnixMillis::now(),
        evaluator_name: request
            .context
            .redactor
            .redact(&require_evaluator(&snapshot.state)?.name())
            .into_owned(),
        items: Vec::new(),
        scores: Default::default(),
        omitted_inputs: request.context.omitted_inputs,
        content_digest,
        subject,
    })
}

/// Stores `evaluation`. Earlier feature evaluations are retained for comparison with stamps.
fn store_evaluation(workspace: &Workspace, evaluation: &Arc<Evaluation>) -> Result<()> {
    let is_replaced = |stored: &Arc<Evaluation>| {
        stored.feature.is_none()
            && stored.subject == evaluation.subject
            && stored.plan.plan_id == evaluation.plan.plan_id
    };

    workspace.reviewer_store.evaluations().update(|evaluations| {
        evaluations.retain(|stored| !is_replaced(stored));
        evaluations.push(evaluation.clone());
        evaluations.drain(..evaluations.len().saturating_sub(MAX_STORED_EVALUATIONS));
    })
}
