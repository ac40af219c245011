//! Remembering, observing, revising, forgetting and erasing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{MemoryId, RecordId};
use terret_protocol::secret::sha256_hex;
use utoipa::ToSchema;

use super::drafting::check_word;
use super::holds::Placement;
use super::record::Record;
use super::{RecordWrite, Visit, invalid};
use crate::error::{Error, Resource, Result};
use crate::store::memories::{EPISODE, FACT, Node, Privilege, RecordStatus, Statement, Version};

const MAX_BATCH: usize = 100;
/// Other writers wait while a batch is indexed and its files are looked up.
const MAX_BATCH_BYTES: usize = 1 << 20;
const MAX_BATCH_FILES: usize = 500;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = MemoryRemembered)]
pub struct Remembered {
    #[serde(flatten)]
    pub record: Record,
    #[serde(flatten)]
    pub placement: Placement,
}

#[derive(Deserialize, ToSchema)]
pub struct MemoryObservation {
    episodes: Vec<RecordWrite>,
}

#[derive(Deserialize, ToSchema)]
pub struct MemoryErase {
    record_ids: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MemoryErasure {
    pub erased: Vec<RecordId>,
    /// Those of them of which something outside the memory may still have a copy.
    pub unreachable: Vec<RecordId>,
    pub copies: Vec<MemoryCopy>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MemoryCopy {
    record_id: RecordId,
    /// The id of a session, a file, a harness or another record. Deleting that removes the copy.
    held_by: String,
}

fn check_batch(param: &str, length: usize) -> Result<()> {
    if (1..=MAX_BATCH).contains(&length) {
        Ok(())
    } else {
        Err(invalid(param, format!("needs 1 to {MAX_BATCH} items")))
    }
}

impl Visit<'_> {
    pub async fn remember(mut self, memory: &MemoryId, request: RecordWrite) -> Result<Remembered> {
        self.require(memory, Privilege::Write).await?;
        let (id, placement) = match self.earlier()? {
            Some(receipt) => receipt,
            None => {
                let kind = request.kind.as_deref().unwrap_or(FACT);
                check_word("type", kind)?;
                let mut first = Version::first(memory, kind, self.store.member.writer.clone());
                self.draft(&mut first, request, "").await?;
                let placement = self.settle(&mut first).await?;
                (self.store.add_record(&first, None).await?, placement)
            }
        };
        let first = self.version(memory, &id, 1).await?;
        let record = self.show_one(first).await?;
        self.commit(&(id, &placement)).await.map(|()| Remembered { record, placement })
    }

    pub async fn observe(mut self, memory: &MemoryId, request: MemoryObservation) -> Result<Vec<Record>> {
        self.require(memory, Privilege::Write).await?;
        let ids = match self.earlier()? {
            Some(ids) => ids,
            None => self.keep_episodes(memory, request.episodes).await?,
        };
        let mut episodes = Vec::new();
        for id in &ids {
            episodes.push(self.version(memory, id, 1).await?);
        }
        let records = self.show(episodes).await?;
        self.commit(&ids).await.map(|()| records)
    }

    async fn keep_episodes(
        &mut self,
        memory: &MemoryId,
        episodes: Vec<RecordWrite>,
    ) -> Result<Vec<RecordId>> {
        check_batch("episodes", episodes.len())?;
        let (mut ids, mut bytes, mut files) = (Vec::new(), 0, 0);
        for (index, request) in episodes.into_iter().enumerate() {
            let mut episode = Version::first(memory, EPISODE, self.store.member.writer.clone());
            self.draft(&mut episode, request, &format!("episodes[{index}].")).await?;
            let Statement { title, content, attributes, references, .. } = &episode.statement;
            let mut identity =
                json!([title, content, attributes, references, episode.valid_from, episode.valid_to]);
            identity.sort_all_objects();
            let identity = identity.to_string();
            bytes += identity.len();
            if bytes > MAX_BATCH_BYTES {
                let error = Error::too_large(ErrorCode::RequestTooLarge, "The batch", MAX_BATCH_BYTES as u64);
                return Err(error.param("episodes"));
            }
            files += content.iter().filter(|part| part["type"] == "file").count();
            if files > MAX_BATCH_FILES {
                return Err(invalid(
                    "episodes",
                    format!("can have at most {MAX_BATCH_FILES} file parts in all"),
                ));
            }
            episode.valid_from = episode.valid_from.or(Some(episode.written_at));
            ids.push(self.store.add_record(&episode, Some(sha256_hex(identity))).await?);
        }
        Ok(ids)
    }

    pub async fn revise(mut self, memory: &MemoryId, id: &RecordId, request: RecordWrite) -> Result<Record> {
        let node = self.require(memory, Privilege::Write).await?;
        let number = match self.earlier()? {
            Some(number) => number,
            None => {
                let latest = self.latest(memory, id).await?;
                check_revision(&latest, &request)?;
                let mut next = latest.next(self.store.member.writer.clone());
                self.draft(&mut next, request, "").await?;
                self.store.add_version(&next).await?;
                next.number
            }
        };
        let version = self.version(memory, id, number).await?;
        self.answer(&node, version).await
    }

    pub async fn forget(mut self, memory: &MemoryId, id: &RecordId) -> Result<Record> {
        let node = self.require(memory, Privilege::Write).await?;
        let latest = self.latest(memory, id).await?;
        if latest.status == RecordStatus::Active {
            self.store.forget(&latest).await?;
            self.store.audit("memory.forget", id.as_str()).await?;
        }
        let latest = self.latest(memory, id).await?;
        self.answer(&node, latest).await
    }

    /// Changing a record must not be a way to read it.
    async fn answer(mut self, node: &Node, version: Version) -> Result<Record> {
        let mut record = self.show_one(version).await?;
        if !node.privileges.has(Privilege::Read) {
            (record.title, record.content, record.attributes, record.references) = Default::default();
            (record.time.valid_from, record.time.valid_to) = (None, None);
        }
        self.commit(&record.version).await.map(|()| record)
    }

    pub async fn erase(mut self, memory: &MemoryId, request: MemoryErase) -> Result<MemoryErasure> {
        self.require(memory, Privilege::Delete).await?;
        if let Some(erasure) = self.earlier()? {
            self.store.finish_erasing().await?;
            return Ok(erasure);
        }
        check_batch("record_ids", request.record_ids.len())?;
        let ids: BTreeSet<_> =
            request.record_ids.iter().map(|id| RecordId::from_client(id)).collect::<Result<_>>()?;
        let erased = Vec::from_iter(ids);
        let homes = self.store.homes(&erased).await?;
        for id in &erased {
            homes
                .get(id)
                .filter(|(home, _)| home == memory)
                .ok_or_else(|| id.not_found().param("record_ids"))?;
            self.store.audit("memory.erase", id.as_str()).await?;
        }
        let copies = self.store.erase(&erased).await?;
        let mut unreachable: Vec<_> = copies.iter().map(|(id, _)| id.clone()).collect();
        unreachable.dedup();
        let copies =
            copies.into_iter().map(|(record_id, held_by)| MemoryCopy { record_id, held_by }).collect();
        let erasure = MemoryErasure { erased, unreachable, copies };
        self.commit(&erasure).await.map(|()| erasure)
    }

    pub(super) async fn latest(&mut self, memory: &MemoryId, id: &RecordId) -> Result<Version> {
        self.store.latest(memory, id).await?.ok_or_else(|| id.not_found())
    }

    pub(super) async fn version(&mut self, memory: &MemoryId, id: &RecordId, number: u64) -> Result<Version> {
        self.store.versions(memory, id, number - 1, 1).await?.pop().ok_or_else(|| id.not_found())
    }
}

fn check_revision(latest: &Version, request: &RecordWrite) -> Result<()> {
    if latest.kind == EPISODE {
        return Err(Error::new(
            ErrorCode::MemoryUnsupported,
            "An episode cannot be revised, only forgotten or erased.",
        ));
    }
    if latest.status == RecordStatus::Forgotten {
        return Err(Error::new(ErrorCode::MemoryInvalid, "A forgotten record cannot be revised."));
    }
    if request.kind.as_ref().is_some_and(|kind| *kind != latest.kind) {
        return Err(invalid("type", "cannot be changed"));
    }
    if request.is_empty() {
        return Err(invalid(
            "content",
            "or one of 'title', 'attributes', 'references' and 'time' is required",
        ));
    }
    Ok(())
}
