//! A lock for each tenant, so that its heavy work is done one piece at a time and no other tenant waits for it.

use std::collections::HashMap;
use std::sync::Arc;

use terret_protocol::id::TenantId;
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct PerTenant<T = ()>(parking_lot::Mutex<HashMap<TenantId, Arc<Mutex<T>>>>);

impl<T: Default> PerTenant<T> {
    pub async fn lock(&self, tenant: &TenantId) -> OwnedMutexGuard<T> {
        let own = self.0.lock().entry(tenant.clone()).or_default().clone();
        own.lock_owned().await
    }
}
