//! The `input_response` item, which answers the question that ended the task before.

use serde_json::{Value, json};
use terret_protocol::error::ErrorCode;
use terret_protocol::id::ResponseId;
use terret_protocol::internal::Exchange;
use terret_protocol::link::Work;
use terret_protocol::now_ms;
use terret_protocol::question::{QuestionKind, secret_path};
use terret_protocol::text::{prefix, with_transcript};

use super::request::CreateResponse;
use crate::Gateway;
use crate::error::{Error, Result};
use crate::secrets::MAX_VALUE_BYTES;
use crate::store::questions::{GivenAnswer, PendingQuestion};
use crate::store::sessions::Session;
use crate::store::tasks::Task;

pub const ITEM_TYPE: &str = "input_response";
pub const HIDDEN: &str = "[redacted]";
const MAX_QUOTED_BYTES: usize = 16 << 10;
const MAX_QUOTED_EXCHANGES: usize = 12;
const MAX_SECRET_ANSWERS: usize = 32;

pub struct Answer {
    question: String,
    text: String,
}

/// An answer that fits. It no longer holds a secret in the clear.
pub struct Answering {
    pub given: GivenAnswer,
    /// What the agent is told.
    pub prompt: String,
    pub dialogue: Vec<Exchange>,
    /// The answer as people read it.
    pub label: String,
    shown: String,
}

pub fn not_pending() -> Error {
    let message = "That response has no such question, or it has been answered or passed over.";
    Error::new(ErrorCode::InputNotPending, message).param("input")
}

impl Answer {
    /// None for a request that answers nothing.
    pub fn parse(request: &CreateResponse) -> Result<Option<Self>> {
        let items = request.input.as_array().into_iter().flatten().enumerate();
        let mut answers = items.filter(|(_, item)| item["type"] == ITEM_TYPE);
        let Some((index, item)) = answers.next() else { return Ok(None) };
        if answers.next().is_some() {
            return Err(Error::invalid("input", "A task can answer only one question."));
        } else if request.previous_response_id.is_none() {
            return Err(Error::invalid(
                "previous_response_id",
                "An answer names the response that asked in 'previous_response_id'.",
            ));
        } else if request.branch == Some(true) {
            return Err(Error::invalid(
                "branch",
                "An answer continues the session that asked, so it cannot branch.",
            ));
        }
        let field = |name: &str| {
            let missing = || {
                Error::invalid(
                    format!("input[{index}].{name}"),
                    format!("An answer needs a string in '{name}'."),
                )
            };
            item[name].as_str().map(str::to_owned).ok_or_else(missing)
        };
        Ok(Some(Self { question: field("input_request_id")?, text: field("answer")? }))
    }
}

impl Gateway {
    pub(super) async fn answering(
        &self,
        Answer { question: id, text }: Answer,
        pending: Option<&PendingQuestion>,
        (session, asker): (&Session, &Task),
    ) -> Result<Answering> {
        let pending =
            pending.filter(|pending| pending.response_id == asker.id && pending.question.id.as_str() == id);
        let question = &pending.ok_or_else(not_pending)?.question;
        if question.expires_at.is_some_and(|expiry| expiry * 1000 <= now_ms()) {
            return Err(
                Error::new(ErrorCode::InputRequestExpired, "The question has expired.").param("input")
            );
        }
        let unfit = |message: String| Error::new(ErrorCode::InputResponseInvalid, message).param("input");
        if let Some(allowed) = question.allowed_answers().filter(|allowed| !allowed.contains(&text.as_str()))
        {
            return Err(
                unfit("The answer must be one of those in 'detail.allowed'.".into()).with("allowed", allowed)
            );
        }
        let (sealed, shown, label, told) = if question.kind == QuestionKind::Secret {
            if text.trim().is_empty() || text.len() > MAX_VALUE_BYTES {
                return Err(unfit(format!(
                    "A secret answer is 1 to {MAX_VALUE_BYTES} bytes, and not blank."
                )));
            } else if self.store.secret_answers(session).await?.len() >= MAX_SECRET_ANSWERS {
                return Err(Error::new(
                    ErrorCode::LimitReached,
                    format!("A session may be given {MAX_SECRET_ANSWERS} secrets."),
                ));
            }
            let told = format!(
                "The user's answer is secret. It is in the file ../{}, from the working directory. Have commands read \
                 it from there, and never print it or copy it into the workspace.",
                secret_path(&question.id)
            );
            (
                Some(self.secrets.vault.seal(&session.tenant, &text.into()).await?),
                HIDDEN.into(),
                HIDDEN.into(),
                told,
            )
        } else if let Some(option) = question.options.iter().find(|option| option.id == text) {
            let told = format!("The user chose {}: {}", json!(option.id), option.label);
            (None, text, option.label.clone(), told)
        } else {
            (None, text.clone(), text.clone(), format!("The user answered: {text}"))
        };
        // The request is quoted too, since some CLIs forget a turn that was stopped.
        let mut dialogue = dialogue_of(self.store.work(asker).await?.unwrap_or_default(), &question.prompt);
        let prompt = with_transcript(&dialogue, &format!("You asked the last question above. {told}"));
        dialogue
            .push(Exchange { user: prefix(&told, MAX_QUOTED_BYTES).to_owned(), assistant: String::new() });
        Ok(Answering {
            given: GivenAnswer { question: question.id.clone(), sealed },
            prompt,
            dialogue,
            label,
            shown,
        })
    }
}

/// The request that led to `question`, and the latest answers since.
fn dialogue_of(Work { mut dialogue, prompt, user_text, .. }: Work, question: &str) -> Vec<Exchange> {
    let user = match dialogue.pop() {
        Some(answer) => answer.user,
        None => user_text.filter(|_| prompt.len() > MAX_QUOTED_BYTES).unwrap_or(prompt),
    };
    dialogue
        .push(Exchange { user: prefix(&user, MAX_QUOTED_BYTES).to_owned(), assistant: question.to_owned() });
    if dialogue.len() > MAX_QUOTED_EXCHANGES {
        dialogue.remove(1);
    }
    dialogue
}

impl Answering {
    /// As `GET /v1/responses/{id}/input_items` lists it.
    pub fn item(&self, response: &ResponseId) -> Value {
        let id = format!("msg_{}a0000", response.suffix());
        json!({ "id": id, "type": ITEM_TYPE, "input_request_id": self.given.question, "answer": self.shown })
    }
}
