//! Works out what a request would run, or why it cannot. Nothing that is done here outlives the plan.

use serde_json::Value;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::SessionId;
use terret_protocol::link::{Attachment, BaseReport, Work};
use terret_protocol::response::{Metadata, Response, Status};
use terret_protocol::secret::Secret;
use terret_protocol::text::{one_line, with_transcript};

use super::answer::Answer;
use super::branch::StartingFiles;
use super::input::Input;
use super::model::{check_priced, check_prompt, choose_model};
use super::request::{CreateResponse, RequestMetadata};
use super::resume::Resume;
use super::standing::Standing;
use super::turns::{Transcript, Turn};
use super::work::accepted_response;
use crate::Gateway;
use crate::access::Caller;
use crate::blobs::Hold;
use crate::connections::Reach;
use crate::error::{Error, Result};
use crate::harnesses::policy::check_support;
use crate::store::acceptance::NewSession;
use crate::store::harnesses::Harness;
use crate::store::inheritance::Inheritance;
use crate::store::questions::GivenAnswer;
use crate::store::sessions::Session;
use crate::store::slots::SlotClaim;
use crate::store::tasks::Task;

const TITLE_CHARS: usize = 80;

#[derive(Default)]
pub struct Request {
    pub body: CreateResponse,
    /// The task that it runs again, with that one's files.
    pub replays: Option<Task>,
    /// Files that are stored already.
    pub attachments: Vec<Attachment>,
    /// What a new session's workspace starts as.
    pub files: Option<StartingFiles>,
    /// Keeps what was stored for `attachments` or `files` until the task has it.
    pub hold: Option<Hold>,
    /// Its input is a shell command, which runs in place of the CLI.
    pub is_command: bool,
    /// Its place in a run.
    pub slot: Option<SlotClaim>,
}

impl From<CreateResponse> for Request {
    fn from(body: CreateResponse) -> Self {
        Self { body, ..Self::default() }
    }
}

pub struct Plan<'a> {
    pub reach: Reach<'a>,
    pub harness: Harness,
    /// The session that it continues. Otherwise there is a new one.
    pub session: Option<Session>,
    pub new_session: Option<NewSession>,
    pub budgeted: bool,
    pub work: Work,
    pub response: Response,
    pub items: Vec<Value>,
    pub resumes: Option<Task>,
    pub answer: Option<GivenAnswer>,
    pub primed: Option<crate::store::memories::Primed>,
    /// Keeps its inline files until it is stored.
    pub hold: Hold,
}

impl Gateway {
    pub(crate) async fn plan(
        &self,
        caller: &Caller,
        Request { body: mut request, replays, attachments, files, is_command, slot, .. }: Request,
    ) -> Result<Plan<'_>> {
        let tenant = &caller.tenant;
        let (resume, answer) = (Resume::parse(&request)?, Answer::parse(&request)?);
        let mut input = match (&resume, &answer) {
            (Some(_), _) => Input::default(),
            (_, Some(_)) => Input::parse_any(request.input.take())?,
            _ => Input::parse(request.input.take())?,
        };
        let mut metadata = request.metadata.take().unwrap_or_default();
        let Standing { previous, session, source, mut inheritance, untold } = match files {
            Some(StartingFiles { source, inheritance }) => {
                Standing { source: Some(source), inheritance, ..Standing::default() }
            }
            None => self.standing(tenant, &request, &metadata, replays.as_ref()).await?,
        };
        let repository =
            self.repository(caller, request.repository.take(), session.is_some() || source.is_some()).await?;
        let repository = repository.or(source.as_ref().and_then(Inheritance::repository_of));
        let resumption = match resume.zip(previous.as_ref()) {
            Some((resume, interrupted)) => Some(self.resumption(resume, interrupted, &mut request).await?),
            None => None,
        };
        if let Some(resumption) = &resumption {
            input = resumption.input()?;
        }
        let question = match &session {
            Some(session) if session.status == Some(Status::Incomplete) => {
                self.store.question_of(session).await?
            }
            _ => None,
        };
        let answering = match answer.zip(session.as_ref().zip(previous.as_ref())) {
            Some((answer, asker)) => Some(self.answering(answer, question.as_ref(), asker).await?),
            None => None,
        };
        let imported = if session.is_none() && source.is_none() { input.import() } else { Vec::new() };

        let routing =
            self.apply_route(tenant, &mut request, &mut metadata, session.as_ref(), source.as_ref()).await?;
        let reach = self.connections.reach(tenant).await?;
        // A branch stays with its source's harness unless it names another.
        let bound = session
            .as_ref()
            .or(source.as_ref().filter(|_| metadata.harness_id.as_deref().is_none_or(str::is_empty)));
        let harness = self.choose_harness(&reach, bound, &metadata, request.model.as_deref()).await?;
        let base = self.runnable_base(&harness).await?;
        reach.check()?;
        let budgeted = self.check_quotas(caller, &reach.tenant).await?
            || slot.as_ref().is_some_and(|claim| claim.has_budget);

        let session_id = session.as_ref().map_or_else(SessionId::generate, |session| session.id.clone());
        let mut told = Metadata::new(session_id, harness.id.clone(), metadata.client);
        told.ignored_fields.extend(request.ignored_fields());
        told.run_id = slot.map(|claim| claim.run);
        told.branched_from = inheritance.branched_from.as_ref().map(|point| point.response_id.clone());
        told.replayed_from = replays.map(|task| task.id);
        told.voided_input_requests
            .extend(question.filter(|_| answering.is_none()).map(|pending| pending.question.id));
        let (offer, default) =
            (reach.offer(&base, &harness.settings.connections), harness.settings.default_model.as_deref());
        let fallback = metadata.model_fallback != Some(false);
        let model = choose_model(&offer, request.model.as_deref(), default, fallback, &mut told)?;
        told.route = routing.map(|routing| routing.settled(&harness.id, &model).into());

        let (mut prompt, mut user_text) = (input.prompt(), input.task_text());
        if let Some(answering) = &answering {
            let after = |first: &str, rest: &str| format!("{first}\n\n{rest}").trim_end().to_owned();
            (prompt, user_text) = (after(&answering.prompt, &prompt), after(&answering.label, &user_text));
        }
        let prompt = with_transcript(&Transcript::of(&untold), &prompt);
        let title = one_line(&user_text, TITLE_CHARS);
        let has_more =
            resumption.is_none() && (answering.is_some() || !untold.is_empty() || !imported.is_empty());
        let mut work = self.work(&request, prompt, &input, &harness, session.as_ref(), model.clone())?;
        work.dialogue.extend(answering.iter().flat_map(|answering| answering.dialogue.clone()));
        work.user_text = has_more.then_some(user_text);
        // An answer or a resume goes on with the work of the task before.
        let inherited = match session.as_ref().filter(|_| resumption.is_some() || answering.is_some()) {
            Some(session) => session.environment.as_ref(),
            None => harness.settings.environment.as_ref(),
        };
        let named = metadata.environment.as_deref().filter(|id| !id.is_empty());
        let environment = named.or(inherited.map(|id| id.as_str()));
        self.attach_environment(tenant, environment, &mut work.setup, &mut told).await?;
        work.is_command = is_command;
        if !is_command {
            check_prompt(&base, &work.prompt)?;
            if budgeted || work.max_cost_usd.is_some() {
                check_priced(&offer, &model)?;
            }
        }
        let occasion = crate::memories::Occasion {
            tenant: &reach.tenant,
            harness: &harness,
            session: session.as_ref(),
            source: source.as_ref(),
            named: metadata.memory.as_deref(),
            is_command,
        };
        let primed = self.prime_agent(occasion, &mut work.setup, &mut told).await?;
        // Before the response has its id, by which they are ordered.
        let prior =
            if imported.is_empty() { untold } else { imported.into_iter().map(Turn::imported).collect() };
        let response = accepted_response(request, previous.as_ref(), &work, told)?;

        let mut hold = self.blobs.hold(tenant);
        work.attachments = self.attachments(tenant, input.files(), &mut hold).await?;
        work.attachments.splice(..0, attachments);
        let resumes = previous.filter(|_| resumption.is_some());
        let items = match resumption {
            Some(resumption) => resumption.apply(&mut work, &response.id),
            None => answering
                .iter()
                .map(|answer| answer.item(&response.id))
                .chain(input.items(&response.id))
                .collect(),
        };
        inheritance.turns =
            (session.is_none() && !prior.is_empty()).then(|| serde_json::to_string(&prior)).transpose()?;
        let new_session = session.is_none().then(|| NewSession {
            // A task that is not to be kept leaves no words of its own behind.
            title: if response.store { title } else { String::new() },
            directory: Secret::generate("").expose()[..24].to_owned(),
            inheritance,
            repository,
        });
        let answer = answering.map(|answering| answering.given);
        Ok(Plan {
            reach,
            harness,
            session,
            new_session,
            budgeted,
            work,
            response,
            items,
            resumes,
            answer,
            primed,
            hold,
        })
    }

    async fn runnable_base(&self, Harness { base, settings, .. }: &Harness) -> Result<BaseReport> {
        let base = self.usable_base(base).await?;
        settings.approvals.iter().try_for_each(|policy| check_support(policy, &base))?;
        self.dispatcher.check_egress(&settings.egress, base.needs_loopback)?;
        Ok(base)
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
}
