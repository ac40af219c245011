use axum::Json;
use serde::{Deserialize, Serialize};
use terret_protocol::error::ErrorCode;
use terret_protocol::id::UserId;
use terret_protocol::secret::Secret;
use utoipa::ToSchema;

use super::auth::{Can, Manage};
use super::extract::{Body, InTenant, Paging, Params, PathId};
use super::{App, Deleted};
use crate::Gateway;
use crate::access::Caller;
use crate::cluster::Signal;
use crate::error::{Error, Resource, Result, quoted};
use crate::passwords::username;
use crate::store::users::{Role, User};
use crate::store::{Actor, Window};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateUser {
    /// One word, such as an e-mail address, that no user of any tenant has. It is kept in lower case.
    username: String,
    /// 12 to 256 characters.
    #[schema(value_type = String)]
    password: Secret,
    /// Only one whose scopes the caller holds.
    role: Role,
}

/// Create a user
#[utoipa::path(post, path = "/v1/users", operation_id = "createUser", tag = "Users", security(("key" = ["manage"])),
    params(InTenant), request_body = CreateUser, responses((status = 200, description = "The user", body = User)))]
pub async fn create(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Params(named): Params<InTenant>,
    Body(request): Body<CreateUser>,
) -> Result<Json<User>> {
    let actor = caller.acting_in(&gateway.store, named.tenant_id.as_deref()).await?;
    caller.require(request.role.scopes())?;
    caller.require_no_budget()?;
    let (name, hash) = (username(&request.username)?, gateway.passwords.hash(request.password).await?);
    let taken = || {
        Error::new(ErrorCode::NameTaken, format!("The username {} is taken.", quoted(&name)))
            .param("username")
    };
    gateway.store.create_user(&actor, &name, request.role, &hash).await?.map(Json).ok_or_else(taken)
}

#[derive(Serialize, ToSchema)]
pub struct UserList {
    users: Vec<User>,
    next_cursor: Option<String>,
}

/// List users
#[utoipa::path(get, path = "/v1/users", operation_id = "listUsers", tag = "Users", security(("key" = ["manage"])),
    params(Paging, InTenant), responses((status = 200, description = "Users, newest first", body = UserList)))]
pub async fn list(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Params(named): Params<InTenant>,
    window: Window,
) -> Result<Json<UserList>> {
    let actor = caller.acting_in(&gateway.store, named.tenant_id.as_deref()).await?;
    let page = gateway.store.users(&actor.tenant, &window).await?;
    Ok(Json(UserList { users: page.items, next_cursor: page.next_cursor }))
}

/// A user that is no stronger than the caller.
async fn managed(gateway: &Gateway, caller: &Caller, named: InTenant, id: &UserId) -> Result<(Actor, User)> {
    let actor = caller.acting_in(&gateway.store, named.tenant_id.as_deref()).await?;
    let user = gateway.store.user(&actor.tenant, id.as_str()).await?.ok_or_else(|| id.not_found())?;
    caller.require(user.role.scopes())?;
    Ok((actor, user))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateUser {
    role: Option<Role>,
    /// It signs the user out everywhere.
    #[schema(value_type = Option<String>)]
    password: Option<Secret>,
}

/// Change a user's role or password
///
/// The caller must hold the scopes of both the old role and the new.
#[utoipa::path(patch, path = "/v1/users/{user_id}", operation_id = "updateUser", tag = "Users", security(("key" = ["manage"])),
    params(("user_id" = String, Path), InTenant), request_body = UpdateUser, responses((status = 200, description = "The user", body = User)))]
pub async fn update(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<UserId>,
    Params(named): Params<InTenant>,
    Body(request): Body<UpdateUser>,
) -> Result<Json<User>> {
    let (actor, user) = managed(&gateway, &caller, named, &id).await?;
    let role = request.role.unwrap_or(user.role);
    caller.require(role.scopes())?;
    caller.require_no_budget()?;
    let hash = match request.password {
        Some(password) => Some(gateway.passwords.hash(password).await?),
        None => None,
    };
    gateway.store.update_user(&actor, &user, request.role, hash.as_deref(), None).await?;
    if hash.is_some() {
        gateway.cluster.announce(Signal::Revocation(user.key_id.clone()));
    }
    Ok(Json(User { role, ..user }))
}

/// Delete a user
///
/// It is signed out at once. Its tasks and the keys that it made go on.
#[utoipa::path(delete, path = "/v1/users/{user_id}", operation_id = "deleteUser", tag = "Users", security(("key" = ["manage"])),
    params(("user_id" = String, Path), InTenant), responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<UserId>,
    Params(named): Params<InTenant>,
) -> Result<Json<Deleted>> {
    let (actor, user) = managed(&gateway, &caller, named, &id).await?;
    gateway.store.revoke_key(&actor, &user.key_id).await?;
    gateway.cluster.announce(Signal::Revocation(user.key_id.clone()));
    Ok(Deleted::new("user", id))
}
