//! Users' passwords: hashed with Argon2id, and slow to guess.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use terret_protocol::error::ErrorCode;
use terret_protocol::secret::Secret;
use tokio::sync::Semaphore;

use crate::cluster::{Cluster, RateLimit};
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::users::User;

const ATTEMPTS_A_MINUTE: NonZeroU32 = NonZeroU32::new(5).unwrap();
const PASSWORD_CHARS: std::ops::RangeInclusive<usize> = 12..=256;
const MAX_USERNAME_CHARS: usize = 200;
const MAX_WAITING_CHECKS: usize = 64;

pub struct Passwords {
    /// By username, whether or not there is such a user.
    attempts: RateLimit,
    /// A hash takes 19 MiB and a core, and anyone can ask for one.
    turns: Arc<Semaphore>,
    places: Semaphore,
}

impl Default for Passwords {
    fn default() -> Self {
        Self {
            attempts: RateLimit::new("passwords", ATTEMPTS_A_MINUTE),
            turns: Arc::new(Semaphore::new(1)),
            places: Semaphore::new(MAX_WAITING_CHECKS),
        }
    }
}

/// In lower case and without the spaces that a form adds.
pub fn username(text: &str) -> Result<String> {
    let name = text.trim().to_lowercase();
    if !(1..=MAX_USERNAME_CHARS).contains(&name.chars().count())
        || name.contains(|c: char| c.is_control() || c.is_whitespace())
    {
        return Err(Error::invalid(
            "username",
            format!("A username is one word of up to {MAX_USERNAME_CHARS} characters."),
        ));
    }
    Ok(name)
}

impl Passwords {
    pub async fn hash(&self, password: Secret) -> Result<String> {
        if !PASSWORD_CHARS.contains(&password.expose().chars().count()) {
            let (least, most) = PASSWORD_CHARS.into_inner();
            return Err(Error::invalid("password", format!("A password is {least} to {most} characters.")));
        }
        self.in_turn(move || hash(&password)).await?
    }

    /// The user, if that is its password. A wrong name takes as long as a wrong password.
    pub async fn check(
        &self,
        store: &Store,
        cluster: &Cluster,
        name: &str,
        password: Secret,
    ) -> Result<Option<User>> {
        let name = username(name)?;
        let _place = self.places.try_acquire().map_err(|_| {
            let message = format!("{MAX_WAITING_CHECKS} passwords are already waiting to be checked.");
            Error::new(ErrorCode::RateLimited, message).retry_after(Duration::from_secs(1))
        })?;
        self.attempts.count(cluster, &name).await.map_err(|wait| {
            let message = format!("A password may be tried {ATTEMPTS_A_MINUTE} times a minute.");
            Error::new(ErrorCode::RateLimited, message).retry_after(wait)
        })?;
        let user = store.user_of_any_tenant(&name).await?;
        self.in_turn(move || match user {
            Some(user) => Argon2::default()
                .verify_password(password.expose().as_bytes(), user.password_hash.as_str())
                .is_ok()
                .then_some(user),
            None => hash(&password).ok().and(None),
        })
        .await
    }

    pub fn forget_old_attempts(&self) {
        self.attempts.forget_idle_subjects();
    }

    async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        // The thread keeps the turn, since it goes on when its request is dropped.
        let turn = self.turns.clone().acquire_owned().await.map_err(Error::internal)?;
        // Not one of the pool's, each of which would keep the memory of a hash for itself.
        let (sender, result) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || _ = sender.send((work(), turn).0));
        result.await.map_err(Error::internal)
    }
}

fn hash(password: &Secret) -> Result<String> {
    Ok(Argon2::default().hash_password(password.expose().as_bytes()).map_err(Error::internal)?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_check_is_refused_at_once_when_too_many_wait() {
        let directory = tempfile::tempdir().unwrap();
        let store =
            Store::open(&format!("sqlite://{}/test.db?mode=rwc", directory.path().display())).await.unwrap();
        let passwords = Passwords::default();
        let _waiting = passwords.places.try_acquire_many(MAX_WAITING_CHECKS as u32).unwrap();
        let refusal = passwords.check(&store, &Cluster::default(), "a", "b".into()).await.err().unwrap();
        assert!(refusal.to_string().contains("waiting"), "{refusal}");
    }
}
