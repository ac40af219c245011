//! Signing a browser in and out, and who the caller is.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{KeyId, TenantId};
use terret_protocol::now_ms;
use terret_protocol::secret::Secret;
use utoipa::ToSchema;

use super::auth::Anyone;
use super::cookie::{self, SetCookie};
use super::extract::Body;
use super::{App, Deleted};
use crate::Gateway;
use crate::access::Caller;
use crate::error::{Error, Result};
use crate::store::keys::Scope;
use crate::store::users::User;

/// Anyone can send one.
const MAX_SIGN_IN_BYTES: usize = 8 << 10;

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "identity")]
pub struct Identity {
    tenant: TenantName,
    key_id: KeyId,
    scopes: BTreeSet<Scope>,
    /// Null for a key.
    user: Option<User>,
    /// With the cookie, send it as `X-CSRF-Token` on every request but a GET. Null without the cookie.
    csrf_token: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct TenantName {
    id: TenantId,
    name: String,
}

async fn identity(gateway: &Gateway, caller: Caller) -> Result<Json<Identity>> {
    let Caller { tenant, key, scopes, sign_in, .. } = caller;
    let (user, name) =
        (gateway.store.user(&tenant, key.as_str()).await?, gateway.store.tenant(&tenant).await?.name);
    let csrf_token = sign_in.as_ref().map(cookie::csrf_token);
    Ok(Json(Identity { tenant: TenantName { id: tenant, name }, key_id: key, scopes, user, csrf_token }))
}

/// Either a key, or a username and its password.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    #[schema(value_type = Option<String>)]
    key: Option<Secret>,
    username: Option<String>,
    #[schema(value_type = Option<String>)]
    password: Option<Secret>,
}

/// Sign a browser in
///
/// Sets a cookie that stands in for a key for seven days.
#[utoipa::path(post, path = "/v1/sign_in", operation_id = "signIn", tag = "Users", request_body = SignIn,
    responses((status = 200, description = "Who is now signed in", body = Identity)))]
pub async fn sign_in(gateway: App, request: Request) -> Result<(SetCookie, Json<Identity>)> {
    let headers = request.headers().clone();
    // Another site's form cannot send this type, so it cannot sign a visitor in to an account of its own.
    if !headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(b"application/json"))
    {
        return Err(Error::new(ErrorCode::CsrfRefused, "A sign-in must be sent as 'application/json'."));
    }
    let Body(credentials) = Body::read(&gateway, request, MAX_SIGN_IN_BYTES).await?;
    let store = &gateway.store;
    let (key, password_hash) = match credentials {
        SignIn { key: Some(key), username: None, password: None } => {
            (store.live_key_of_any_tenant(&key.expose().trim().into()).await?, String::new())
        }
        SignIn { key: None, username: Some(username), password: Some(password) } => {
            match gateway.passwords.check(store, &gateway.cluster, &username, password).await? {
                Some(user) => (store.key(&user.tenant_id, &user.key_id).await?, user.password_hash),
                None => (None, String::new()),
            }
        }
        _ => {
            return Err(Error::new(
                ErrorCode::InvalidInput,
                "Send either 'key', or 'username' and 'password'.",
            ));
        }
    };
    let invalid =
        || Error::new(ErrorCode::InvalidCredential, "That key, or that username and password, is not valid.");
    let key = key.filter(|key| key.revoked_at.is_none()).ok_or_else(invalid)?;
    gateway.count_request(key.id.as_str()).await?;
    let token = Secret::generate("");
    if !store
        .sign_in(&key, &password_hash, &token, now_ms() + cookie::LIFE.whole_milliseconds() as i64)
        .await?
    {
        return Err(invalid());
    }
    Ok((cookie::set(Some(&token), &headers), identity(&gateway, Caller::new(key, Some(token))).await?))
}

/// Sign a browser out
#[utoipa::path(post, path = "/v1/sign_out", operation_id = "signOut", tag = "Users", security(("key" = [])),
    responses((status = 200, description = "The cookie no longer works", body = Deleted)))]
pub async fn sign_out(
    gateway: App,
    Anyone(caller): Anyone,
    headers: HeaderMap,
) -> Result<(SetCookie, Json<Deleted>)> {
    if let Some(token) = &caller.sign_in {
        gateway.store.sign_out(&caller.key, token).await?;
    }
    Ok((cookie::set(None, &headers), Deleted::new("sign_in", caller.key)))
}

/// Read who is calling
#[utoipa::path(get, path = "/v1/me", operation_id = "getIdentity", tag = "Users", security(("key" = [])),
    responses((status = 200, description = "The caller", body = Identity)))]
pub async fn me(gateway: App, Anyone(caller): Anyone) -> Result<Json<Identity>> {
    identity(&gateway, caller).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangePassword {
    #[schema(value_type = String)]
    current_password: Secret,
    #[schema(value_type = String)]
    password: Secret,
}

/// Change your own password
///
/// It signs your other browsers out.
#[utoipa::path(put, path = "/v1/me/password", operation_id = "changePassword", tag = "Users", security(("key" = [])),
    request_body = ChangePassword, responses((status = 200, description = "The user", body = User)))]
pub async fn change_password(
    gateway: App,
    Anyone(caller): Anyone,
    Body(request): Body<ChangePassword>,
) -> Result<Json<User>> {
    let user = gateway.store.user(&caller.tenant, caller.key.as_str()).await?;
    let user = user.ok_or_else(|| Error::new(ErrorCode::UserNotFound, "A key has no password."))?;
    if gateway
        .passwords
        .check(&gateway.store, &gateway.cluster, &user.username, request.current_password)
        .await?
        .is_none()
    {
        return Err(Error::invalid("current_password", "That is not the current password."));
    }
    let hash = gateway.passwords.hash(request.password).await?;
    gateway.store.update_user(&caller.actor(), &user, None, Some(&hash), caller.sign_in.as_ref()).await?;
    Ok(Json(user))
}
