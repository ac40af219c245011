use futures_util::future::join_all;
use terret_protocol::id::WebhookId;
use terret_protocol::now_ms;

use super::*;
use crate::store::Window;
use crate::store::deliveries::{Delivery, DeliveryAttempt, DeliveryStatus};
use crate::store::outbox::EventType;
use crate::store::webhooks::{Webhook, WebhookWrite};

on_both_databases!(
    only_a_committed_ending_is_queued_and_only_for_those_who_want_it,
    a_delivery_has_one_sender_until_its_claim_runs_out,
    old_deliveries_are_pruned,
    webhooks_made_together_keep_to_the_limit,
);

const LATER: i64 = i64::MAX / 2;

impl Fixture<'_> {
    async fn try_webhook(&self, event: EventType) -> Option<Webhook> {
        let webhook = Webhook {
            id: WebhookId::generate(),
            tenant_id: self.actor.tenant.clone(),
            url: "u".into(),
            description: String::new(),
            events: [event].into(),
            enabled: true,
            created_at: 0,
            sealed_secret: "s".into(),
        };
        self.store.create_webhook(&self.actor, &webhook, 3).await.unwrap().then_some(webhook)
    }

    async fn webhook(&self) -> Webhook {
        self.try_webhook(EventType::ResponseCompleted).await.unwrap()
    }

    async fn complete_a_task(&self) {
        assert!(self.append(&self.accept(None, None, true).await, 0, completed()).await);
    }

    async fn log(&self, webhook: &Webhook, status: Option<DeliveryStatus>) -> Vec<Delivery> {
        self.store.deliveries(webhook, status, &Window { limit: 10, after: None }).await.unwrap().items
    }
}

fn attempt(error: Option<&str>) -> DeliveryAttempt {
    DeliveryAttempt { started_at: 0, duration_ms: 0, status_code: None, error: error.map(str::to_owned) }
}

async fn only_a_committed_ending_is_queued_and_only_for_those_who_want_it(store: &Store, _: &str) {
    let (fixture, other) = (Fixture::new(store, "a").await, Fixture::new(store, "b").await);
    let (wanted, disabled, foreign) =
        (fixture.webhook().await, fixture.webhook().await, other.webhook().await);
    let filtered = fixture.try_webhook(EventType::ResponseFailed).await.unwrap();
    let off = WebhookWrite { enabled: Some(false), ..WebhookWrite::default() };
    assert!(store.update_webhook(&fixture.actor, &disabled.id, &off).await.unwrap());

    let task = fixture.accept(None, None, true).await;
    assert!(fixture.append(&task, 0, Fact::Started).await);
    assert!(!fixture.append(&task, 0, completed()).await);
    assert!(store.backlogs_of_any_tenant().await.unwrap().is_empty());
    assert!(fixture.append(&task, 1, completed()).await);

    let [delivery] = &fixture.log(&wanted, None).await[..] else { panic!("not one delivery") };
    assert_eq!((&*delivery.event.kind, &delivery.event.data["id"]), ("response.completed", &json!(task.id)));
    for webhook in [disabled, foreign, filtered] {
        assert!(fixture.log(&webhook, None).await.is_empty());
    }
    assert_eq!(store.backlogs_of_any_tenant().await.unwrap().len(), 1);
    assert!(store.delete_webhook(&fixture.actor, &wanted.id).await.unwrap());
    assert!(store.backlogs_of_any_tenant().await.unwrap().is_empty());
}

async fn a_delivery_has_one_sender_until_its_claim_runs_out(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let webhook = fixture.webhook().await;
    fixture.complete_a_task().await;
    let claims = join_all((0..8).map(|_| store.claim_delivery(&webhook, LATER, LATER + 10))).await;
    let mut claims: Vec<Delivery> = claims.into_iter().filter_map(Result::unwrap).collect();
    let [stale] = &mut claims[..] else { panic!("not one claim") };

    let mut second = store.claim_delivery(&webhook, LATER + 10, LATER + 20).await.unwrap().unwrap();
    store.record_attempt(&mut second, attempt(Some("refused")), Some(LATER + 99)).await.unwrap();
    store.record_attempt(stale, attempt(Some("late")), None).await.unwrap();
    assert_eq!(store.backlogs_of_any_tenant().await.unwrap()[0].due_at_ms, LATER + 99);
    assert!(store.claim_delivery(&webhook, LATER + 98, LATER + 200).await.unwrap().is_none());

    let mut third = store.claim_delivery(&webhook, LATER + 99, LATER + 200).await.unwrap().unwrap();
    store.record_attempt(&mut third, attempt(None), Some(LATER + 300)).await.unwrap();
    assert!(store.claim_delivery(&webhook, i64::MAX, i64::MAX).await.unwrap().is_none());
    assert!(fixture.log(&webhook, Some(DeliveryStatus::Pending)).await.is_empty());
    let done = fixture.log(&webhook, Some(DeliveryStatus::Succeeded)).await;
    let errors: Vec<_> = done[0].attempts.iter().map(|attempt| attempt.error.as_deref()).collect();
    assert_eq!(errors, [Some("refused"), None]);
}

async fn old_deliveries_are_pruned(store: &Store, _: &str) {
    let (fixture, start) = (Fixture::new(store, "a").await, now_ms());
    let webhook = fixture.webhook().await;
    fixture.complete_a_task().await;
    for (made_before, left) in [(start, 1), (LATER, 0)] {
        store.prune_deliveries_of_any_tenant(made_before).await.unwrap();
        assert_eq!(fixture.log(&webhook, None).await.len(), left);
    }
}

async fn webhooks_made_together_keep_to_the_limit(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let made = join_all((0..8).map(|_| fixture.try_webhook(EventType::QuestionAsked))).await;
    assert_eq!(made.iter().flatten().count(), 3);
}
