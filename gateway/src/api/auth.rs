//! Who is calling. A handler gets a `Caller` only by naming the scope that it needs.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use terret_protocol::error::ErrorCode;
use terret_protocol::secret::Secret;

use super::buffers::Owner;
use super::cookie;
use crate::Gateway;
use crate::access::Caller;
use crate::error::{Error, Result};
use crate::holdings::Party;
use crate::store::keys::Scope;

/// A caller that holds the scope `S` and is within its rate limit.
pub struct Can<S>(pub Caller, pub PhantomData<S>);

pub trait Needed {
    const SCOPE: Scope;
}

macro_rules! scopes {
    ($($name:ident),*) => {$(
        pub struct $name;

        impl Needed for $name {
            const SCOPE: Scope = Scope::$name;
        }
    )*};
}

scopes!(Read, Run, Manage, Operator);

impl<S: Needed> FromRequestParts<Arc<Gateway>> for Can<S> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        let Anyone(caller) = Anyone::from_request_parts(parts, gateway).await?;
        caller.require([S::SCOPE])?;
        Ok(Self(caller, PhantomData))
    }
}

/// A caller with any scopes, for routes about the caller itself.
pub struct Anyone(pub Caller);

impl FromRequestParts<Arc<Gateway>> for Anyone {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        let sign_in = cookie::token(&parts.headers).filter(|_| !parts.headers.contains_key(AUTHORIZATION));
        let key = match &sign_in {
            Some(token) => gateway.store.signed_in_key_of_any_tenant(token).await?,
            None => gateway.store.live_key_of_any_tenant(&bearer(parts)?).await?,
        };
        let key = key.ok_or_else(invalid_credential)?;
        sign_in.iter().try_for_each(|token| cookie::check_csrf(token, parts))?;
        tracing::Span::current().record("tenant", key.tenant_id.as_str());
        gateway.count_request(key.id.as_str()).await?;
        parts.extensions.get::<Owner>().inspect(|owner| owner.set(Party::Tenant(key.tenant_id.clone())));
        Ok(Self(Caller::new(key, sign_in)))
    }
}

/// A caller that holds the runner token.
pub struct Runner;

impl FromRequestParts<Arc<Gateway>> for Runner {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        if bearer(parts)? == gateway.runner_token { Ok(Self) } else { Err(invalid_credential()) }
    }
}

fn bearer(parts: &Parts) -> Result<Secret> {
    let missing =
        || Error::new(ErrorCode::MissingCredential, "Send an API key as 'Authorization: Bearer KEY'.");
    let header =
        parts.headers.get(AUTHORIZATION).ok_or_else(missing)?.to_str().map_err(|_| invalid_credential())?;
    match header.split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim().into()),
        _ => Err(missing()),
    }
}

fn invalid_credential() -> Error {
    Error::new(ErrorCode::InvalidCredential, "This key or sign-in is unknown or no longer valid.")
}

impl Gateway {
    /// Resolves when the caller's key is revoked, so that a request that is still open can end with it.
    pub(super) fn revocation(&self, caller: &Caller) -> impl Future<Output = Error> + Send + use<> {
        let mut revocations = self.cluster.revocations.subscribe(&caller.key);
        let (store, caller) = (self.store.clone(), caller.clone());
        async move {
            // It may have been revoked between the request's arrival and the subscription.
            if !matches!(store.key(&caller.tenant, &caller.key).await, Ok(Some(key)) if key.revoked_at.is_some())
            {
                revocations.next().await;
            }
            invalid_credential()
        }
    }
}
