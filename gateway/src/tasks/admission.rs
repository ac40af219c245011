//! Decides whether a request becomes a task, and stores it if so. Every task enters here.

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use terret_protocol::error::ErrorCode;
use terret_protocol::fold::Fold;
use terret_protocol::id::{ResponseId, SessionId, TenantId};
use terret_protocol::link::{Setup, Skill, Work};
use terret_protocol::now_ms;
use terret_protocol::response::{Metadata, Response};
use terret_protocol::secret::Secret;
use terret_protocol::text::one_line;
use tracing::Instrument;

use super::input::Input;
use super::model::{check_priced, check_prompt, choose_model};
use super::request::{CreateResponse, RequestMetadata};
use super::resume::{self, Resume};
use crate::Gateway;
use crate::access::Caller;
use crate::cluster::Signal;
use crate::connections::Reach;
use crate::dispatch::Means;
use crate::error::{Error, Resource, Result};
use crate::store::acceptance::{Acceptance, Idempotency, NewSession, NewTask};
use crate::store::harnesses::Harness;
use crate::store::log::Batch;
use crate::store::sessions::Session;
use crate::store::tasks::{Task, Visibility};

/// Metadata and the names of ignored fields come back in several events, so they are kept small.
const MAX_METADATA_BYTES: usize = 64 << 10;
const TITLE_CHARS: usize = 80;

impl Gateway {
    /// Starts the task, or finds the one that its idempotency key already started.
    pub(crate) async fn submit(
        self: Arc<Self>,
        caller: Caller,
        request: CreateResponse,
        idempotency: Option<Idempotency>,
    ) -> Result<Task> {
        // Apart from the request, so that a client that hangs up cannot leave a task stored but not queued.
        let submission = async move {
            let idempotency = idempotency.as_ref();
            if let Some(first) = self.first_with_key(&caller.tenant, idempotency).await? {
                return Ok(first);
            }
            match self.admit(&caller, request, idempotency).await {
                // A twin that was accepted meanwhile may be the very reason for the refusal.
                Err(refusal) => self.first_with_key(&caller.tenant, idempotency).await?.ok_or(refusal),
                accepted => accepted,
            }
        };
        tokio::spawn(submission.in_current_span()).await?
    }

    async fn first_with_key(
        &self,
        tenant: &TenantId,
        idempotency: Option<&Idempotency>,
    ) -> Result<Option<Task>> {
        let Some(Idempotency { key, request_digest }) = idempotency else { return Ok(None) };
        match self.store.task_by_idempotency_key(tenant, key).await? {
            Some(task) if task.request_digest.as_ref() != Some(request_digest) => Err(Error::new(
                ErrorCode::IdempotencyKeyReused,
                "This idempotency key was used for a different request.",
            )),
            Some(task) if task.visibility == Visibility::Deleted => Err(task.id.not_found()),
            Some(task) if task.visibility == Visibility::Expired => Err(crate::sessions::expired()),
            first => Ok(first),
        }
    }

    async fn admit(
        &self,
        caller: &Caller,
        mut request: CreateResponse,
        idempotency: Option<&Idempotency>,
    ) -> Result<Task> {
        let tenant = &caller.tenant;
        let resume = Resume::parse(&request)?;
        let input = if resume.is_none() { Input::parse(request.input.take())? } else { Input::default() };
        let metadata = request.metadata.take().unwrap_or_default();
        let previous = match &request.previous_response_id {
            Some(id) => Some(
                self.previous_task(tenant, id).await.map_err(|error| error.param("previous_response_id"))?,
            ),
            None => None,
        };
        let session = self.continued_session(tenant, previous.as_ref(), &metadata).await?;
        let repository = self.repository(caller, request.repository.take(), session.is_some()).await?;
        let resumption = match resume.zip(previous.as_ref()) {
            Some((resume, interrupted)) => Some(self.resumption(resume, interrupted, &mut request).await?),
            None => None,
        };
        let input = resumption.as_ref().map_or(Ok(input), |resumption| resumption.input())?;
        let reach = self.connections.reach(tenant).await?;
        let harness =
            self.choose_harness(&reach, session.as_ref(), &metadata, request.model.as_deref()).await?;
        let base = self.usable_base(&harness.base).await?;
        reach.check()?;
        let budgeted = self.check_quotas(caller, &reach.tenant).await?;

        let session_id = session.as_ref().map_or_else(SessionId::generate, |session| session.id.clone());
        let mut told = Metadata::new(session_id.clone(), harness.id.clone(), metadata.client);
        told.ignored_fields = request.ignored.keys().cloned().collect();
        let (offer, default) =
            (reach.offer(&base, &harness.settings.connections), harness.settings.default_model.as_deref());
        let model = choose_model(
            &offer,
            request.model.as_deref(),
            default,
            metadata.model_fallback != Some(false),
            &mut told,
        )?;
        let mut work = self.work(&request, &input, &harness, session.as_ref(), model.clone())?;
        check_prompt(&base, &work.prompt)?;
        if budgeted || work.max_cost_usd.is_some() {
            check_priced(&offer, &model)?;
        }
        let response = accepted_response(request, previous.as_ref(), model, told)?;

        let mut hold = self.blobs.hold(tenant);
        work.attachments = self.attachments(tenant, input.files(), &mut hold).await?;

        let resumes = previous.as_ref().filter(|_| resumption.is_some());
        let items = match resumption {
            Some(resumption) => resumption.apply(&mut work, &response.id),
            None => input.items(&response.id),
        };

        let ticket = self.dispatcher.reserve(
            &reach.tenant,
            &response.id,
            &base.id,
            session.as_ref().and_then(|session| session.runner_id.clone()),
        )?;
        let mut fold = Fold::new(response.clone());
        let task = NewTask {
            key: &caller.key,
            new_session: session.is_none().then(|| NewSession {
                // A task that is not to be kept leaves no words of its own behind.
                title: if response.store { one_line(&input.task_text(), TITLE_CHARS) } else { String::new() },
                directory: Secret::generate("").expose()[..24].to_owned(),
                repository,
            }),
            idempotency,
            response: &response,
            created: &Batch::new(0, 1, &fold.take_events())?,
            work: &work,
            input: &items,
            resumes,
            link: ticket.link(),
        };
        match self.store.accept_task(tenant, task).await? {
            Acceptance::InDoubt(error) => {
                ticket.doubt();
                Err(error.into())
            }
            Acceptance::Accepted(accepted) => {
                let (task, session) = *accepted;
                tracing::info!(task = %task.id, harness = %harness.id, model = response.model, "task accepted");
                let means = Means { harness: &harness.settings, reach: &reach, budgeted };
                ticket.start(task.clone(), session, work, fold, means).await;
                self.cluster.announce(Signal::Arrival(harness.id));
                Ok(task)
            }
            Acceptance::Conflict => {
                Err(Error::new(ErrorCode::SessionBusy, "A task is already running in this session."))
            }
            Acceptance::FileGone => {
                Err(Error::new(ErrorCode::FileNotFound, "A file of this task has just been deleted."))
            }
            Acceptance::NothingToResume => Err(resume::not_pending()),
            Acceptance::SessionGone => Err(session_id.not_found()),
        }
    }

    async fn previous_task(&self, tenant: &TenantId, id: &str) -> Result<Task> {
        self.stored_task(tenant, &ResponseId::from_client(id)?).await
    }

    async fn continued_session(
        &self,
        tenant: &TenantId,
        previous: Option<&Task>,
        metadata: &RequestMetadata,
    ) -> Result<Option<Session>> {
        const PARAM: &str = "metadata.session_id";
        let id = match (previous, metadata.session_id.as_deref().filter(|id| !id.is_empty())) {
            (None, None) => return Ok(None),
            (None, Some(named)) => SessionId::from_client(named).map_err(|error| error.param(PARAM))?,
            (Some(previous), Some(named)) if named != previous.session_id.as_str() => {
                return Err(Error::invalid(PARAM, "The previous response belongs to another session."));
            }
            (Some(previous), _) => previous.session_id.clone(),
        };
        self.session(tenant, &id).await.map(Some).map_err(|error| error.param(PARAM))
    }

    async fn choose_harness(
        &self,
        reach: &Reach<'_>,
        session: Option<&Session>,
        metadata: &RequestMetadata,
        model: Option<&str>,
    ) -> Result<Harness> {
        const PARAM: &str = "metadata.harness_id";
        let named = metadata.harness_id.as_deref().filter(|name| !name.is_empty());
        let find =
            async |name: &str| self.harness(&reach.tenant.id, name).await.map_err(|error| error.param(PARAM));
        match (session, named) {
            (None, None) => self.default_harness(reach, model.filter(|model| !model.is_empty())).await,
            (None, Some(named)) => find(named).await,
            (Some(session), named) => {
                let own = find(session.harness_id.as_str()).await?;
                match named {
                    Some(named) if named != own.base && find(named).await?.id != own.id => {
                        let message = format!("This session runs on the harness '{}'.", own.id);
                        Err(Error::new(ErrorCode::HarnessMismatch, message).param(PARAM))
                    }
                    _ => Ok(own),
                }
            }
        }
    }

    fn work(
        &self,
        request: &CreateResponse,
        input: &Input,
        harness: &Harness,
        session: Option<&Session>,
        model: String,
    ) -> Result<Work> {
        let settings = &harness.settings;
        let guidance =
            [&settings.system_prompt, request.instructions.as_deref().unwrap_or_default(), &input.guidance()];
        let instructions =
            guidance.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n");
        let prompt = input.prompt();
        if prompt.len() + instructions.len() > self.limits.max_input_bytes {
            let limit = self.limits.max_input_bytes as u64;
            return Err(Error::too_large(ErrorCode::RequestTooLarge, "The task's text", limit).param("input"));
        }
        let standing_timeout = settings.timeout_seconds.unwrap_or(u32::MAX).min(self.limits.max_task_seconds);
        let timeout_seconds = request.timeout_seconds.map_or(standing_timeout, NonZeroU32::get);
        self.limits.check_timeout(timeout_seconds)?;
        let disabled = settings.skills.iter().filter(|skill| !skill.enabled);
        let enabled = settings.skills.iter().filter(|skill| skill.enabled);
        let skills = enabled
            .filter_map(|skill| Some(Skill { name: skill.name.clone(), bundle: skill.bundle.clone()? }))
            .collect();
        Ok(Work {
            earlier_models: session
                .iter()
                .flat_map(|session| &session.models)
                .filter(|earlier| **earlier != model)
                .cloned()
                .collect(),
            setup: Setup {
                base: harness.base.clone(),
                model,
                instructions,
                skills,
                disabled_skills: disabled.map(|skill| skill.name.clone()).collect(),
                disabled_tools: settings.disabled_tools.clone(),
            },
            attachments: Vec::new(),
            prompt,
            resumed_request: None,
            max_step: request.max_step.map(NonZeroU32::get).or(settings.max_step),
            max_output_tokens: request.max_output_tokens.map(NonZeroU64::get),
            max_cost_usd: request.max_cost_usd.or(settings.max_cost_usd),
            timeout_seconds: timeout_seconds.into(),
            traceparent: terret_telemetry::traceparent(),
        })
    }
}

fn accepted_response(
    request: CreateResponse,
    previous: Option<&Task>,
    model: String,
    metadata: Metadata,
) -> Result<Response> {
    let (store, background) = (request.store.unwrap_or(true), request.background.unwrap_or(false));
    if background && !store {
        return Err(Error::invalid(
            "store",
            "A background task must be stored, or its result could never be read.",
        ));
    }
    if serde_json::to_vec(&metadata)?.len() > MAX_METADATA_BYTES {
        return Err(Error::too_large(ErrorCode::RequestTooLarge, "The metadata", MAX_METADATA_BYTES as u64)
            .param("metadata"));
    }
    Ok(Response {
        previous_response_id: previous.map(|task| task.id.clone()),
        store,
        background,
        instructions: request.instructions,
        max_output_tokens: request.max_output_tokens.map(NonZeroU64::get),
        ..Response::accepted(ResponseId::generate(), now_ms() / 1000, model, metadata)
    })
}
