//! The one error type of the gateway's operations.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use serde_json::Value;
use terret_protocol::error::{ErrorBody, ErrorCode};
use terret_protocol::text::one_line;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug)]
pub struct Parts {
    pub code: ErrorCode,
    pub body: ErrorBody,
    pub retry_after: Option<Duration>,
    /// For the log only.
    pub cause: Option<String>,
}

enum Storage {
    Database,
    Blobs,
}

const SQLSTATE_LENGTH: usize = 5;
const UNREACHABLE: &str = "cannot be reached";
const FULL: &str = "is out of space";

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self(Box::new(Parts { code, body: ErrorBody::new(code, message), retry_after: None, cause: None }))
    }

    pub fn invalid(param: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidInput, message).param(param)
    }

    /// Something is past a limit; `what` completes "... is larger than the limit".
    pub fn too_large(code: ErrorCode, what: &str, max_bytes: u64) -> Self {
        Self::new(code, format!("{what} is larger than the limit of {max_bytes} bytes."))
            .with("max_bytes", max_bytes)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Internal, "The server failed; its log has the cause under this request id.")
            .because(cause)
    }

    /// `state` completes "The database ..." or "The blob store ...".
    fn outage(storage: Storage, state: &str, cause: impl fmt::Display) -> Self {
        let (name, noun) = match storage {
            Storage::Database => ("database", "database"),
            Storage::Blobs => ("blobs", "blob store"),
        };
        Self::new(ErrorCode::StorageUnavailable, format!("The {noun} {state}. Try again later."))
            .with("storage", name)
            .because(format!("the {noun} {state}: {cause}"))
    }

    fn because(mut self, cause: impl fmt::Display) -> Self {
        self.0.cause = Some(cause.to_string());
        self
    }

    pub fn param(mut self, param: impl Into<String>) -> Self {
        self.0.body.param = Some(param.into());
        self
    }

    /// For an error about a request that is the field `outer` of another.
    pub fn within(self, outer: &str) -> Self {
        let param = self.0.body.param.as_ref().map_or(outer.to_owned(), |inner| format!("{outer}.{inner}"));
        self.param(param)
    }

    pub fn code(&self) -> ErrorCode {
        self.0.code
    }

    /// Whether the server failed, which says nothing of the request.
    pub fn is_the_servers(&self) -> bool {
        self.0.cause.is_some()
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0.body = self.0.body.with(field, value);
        self
    }

    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    pub fn into_parts(self) -> Parts {
        *self.0
    }
}

/// A client's text, made fit to stand in a message.
pub fn quoted(text: &str) -> String {
    format!("'{}'", one_line(text, 80))
}

/// A kind of object that a client can ask for by id.
pub trait Resource: terret_protocol::id::Id {
    const CODE: ErrorCode;
    const NOUN: &str;

    /// The same whether it never existed or is another tenant's.
    fn missing(id: &str) -> Error {
        Error::new(Self::CODE, format!("There is no {} {}.", Self::NOUN, quoted(id)))
    }

    fn not_found(&self) -> Error {
        Self::missing(&self.to_string())
    }

    fn from_client(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| Self::missing(text))
    }
}

macro_rules! resources {
    ($($id:ident => $code:ident, $noun:literal;)*) => {$(
        impl Resource for terret_protocol::id::$id {
            const CODE: ErrorCode = ErrorCode::$code;
            const NOUN: &str = $noun;
        }
    )*};
}

resources! {
    ApprovalId => ApprovalNotFound, "approval";
    ConnectionId => ConnectionNotFound, "connection";
    DeliveryId => DeliveryNotFound, "delivery";
    EnvironmentId => EnvironmentNotFound, "environment";
    FileId => FileNotFound, "file";
    HarnessId => HarnessNotFound, "harness";
    KeyId => KeyNotFound, "key";
    MemoryGrantId => MemoryGrantNotFound, "grant";
    MemoryId => MemoryNotFound, "memory";
    RecordId => MemoryRecordNotFound, "record";
    ResponseId => ResponseNotFound, "response";
    RunId => RunNotFound, "run";
    RunnerId => RunnerNotFound, "runner";
    SessionId => SessionNotFound, "session";
    TenantId => TenantNotFound, "tenant";
    UserId => UserNotFound, "user";
    WebhookId => WebhookNotFound, "webhook";
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.cause.as_ref().unwrap_or(&self.0.body.message))
    }
}

impl std::error::Error for Error {}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match outage_state(&error) {
            Some(state) => Self::outage(Storage::Database, state, error),
            None => Self::internal(format!("the database failed: {error}")),
        }
    }
}

/// Whether the statement is to blame, so that waiting for the database will not help.
pub fn is_refused_statement(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Database(error) => error.code().is_some_and(|code| blames_the_data(&code)),
        other => matches!(other, sqlx::Error::Encode(_)),
    }
}

fn blames_the_data(code: &str) -> bool {
    match code.len() {
        // A bad value, a constraint, and a limit of size.
        SQLSTATE_LENGTH => matches!(&code[..2], "22" | "23" | "54"),
        // SQLite's TOOBIG and CONSTRAINT.
        _ => code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 18 | 19)),
    }
}

fn outage_state(error: &sqlx::Error) -> Option<&'static str> {
    match error {
        // The failure of a commit that several transactions shared.
        sqlx::Error::Io(io)
            if let Some(shared) = io.get_ref().and_then(|inner| inner.downcast_ref::<Arc<sqlx::Error>>()) =>
        {
            outage_state(shared)
        }
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) => Some(UNREACHABLE),
        sqlx::Error::PoolTimedOut => Some("cannot be reached, or is too busy"),
        sqlx::Error::Database(error) => error.code().and_then(|code| database_state(&code)),
        _ => None,
    }
}

/// What a code says of the database, unless the statement is to blame.
fn database_state(code: &str) -> Option<&'static str> {
    const CANNOT_WRITE: &str = "cannot be written to";
    if code.len() == SQLSTATE_LENGTH {
        return match (&code[..2], code) {
            (_, "53100") => Some(FULL),
            (_, "25006") | ("58", _) => Some(CANNOT_WRITE),
            ("08", _) => Some(UNREACHABLE),
            ("53", _) => Some("is too busy"),
            (_, "57P01" | "57P02" | "57P03") => Some("is restarting"),
            _ => None,
        };
    }
    // SQLite's BUSY; READONLY, IOERR and CANTOPEN; and FULL. The higher bits only refine them.
    match code.parse::<u32>().ok()? & 0xff {
        5 => Some("is too busy"),
        8 | 10 | 14 => Some(CANNOT_WRITE),
        13 => Some(FULL),
        _ => None,
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let kind = causes.filter_map(|cause| cause.downcast_ref()).map(io::Error::kind).next();
        let state = match (&error, kind) {
            (_, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)) => FULL,
            (PermissionDenied { .. } | Unauthenticated { .. }, _) => "refuses this server's credentials",
            (NotFound { .. }, _) => {
                return Self::internal(format!("the blob store lacks something: {error}"));
            }
            _ => "cannot be reached, or is failing",
        };
        Self::outage(Storage::Blobs, state, error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}

pub fn key_reused() -> Error {
    Error::new(ErrorCode::IdempotencyKeyReused, "This idempotency key was used for a different request.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_told_from_a_bad_statement() {
        for code in ["53100", "53300", "57P01", "57P03", "08006", "25006", "13", "5", "4874"] {
            assert!(database_state(code).is_some(), "{code}");
        }
        // 23053 would end in SQLite's FULL, if it were taken for a number.
        for code in ["23505", "42601", "40P01", "23053", "1", "2067", "787"] {
            assert_eq!(database_state(code), None, "{code}");
        }
        assert_eq!(["23505", "22021", "2067", "18"].map(blames_the_data), [true; 4]);
        assert_eq!(["40P01", "57014", "55P03", "25P03", "5"].map(blames_the_data), [false; 5]);
    }
}
