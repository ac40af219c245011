//! An environment's source: the files that its owner put in.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};
use terret_protocol::checkpoint::Blob;
use terret_protocol::id::EnvironmentId;
use terret_protocol::now_ms;

use super::blobs::Owning;
use super::bulk::{Bulk, Cell};
use super::environments::{Environment, Totals};
use super::row::{Columns, all};
use super::{Actor, Result, Store, audit};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// None for a directory.
    pub content: Option<Blob>,
    pub executable: bool,
}

/// By path. With each path come the directories above it.
pub type Tree = BTreeMap<String, Node>;

pub struct SourceEntry {
    pub path: String,
    pub node: Node,
    pub modified_at_ms: i64,
}

pub enum Refusal {
    Gone,
    /// That path is a file where a directory is needed, or the reverse.
    Clash(String),
    TooMany,
    TooLarge,
}

fn read(row: &AnyRow) -> Result<SourceEntry> {
    let (digest, size) = (row.try_get::<Option<String>, _>("digest")?, row.count("size")?);
    Ok(SourceEntry {
        path: row.try_get("path")?,
        node: Node {
            content: digest.map(|digest| Blob { digest, size }),
            executable: row.count("executable")? > 0,
        },
        modified_at_ms: row.try_get("modified_at")?,
    })
}

/// Sorted by path.
pub(super) async fn list(connection: &mut AnyConnection, id: &EnvironmentId) -> Result<Vec<SourceEntry>> {
    let rows = sqlx::query("SELECT * FROM environment_files WHERE environment_id = $1").bind(id.as_str());
    let mut entries = all(rows.fetch_all(connection).await?, read)?;
    entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

impl Totals {
    fn after<'a>(self, removed: &[SourceEntry], added: impl Iterator<Item = &'a Node>) -> Self {
        let shift = |totals: Self, (node, sign): (&Node, i64)| Self {
            entries: totals.entries.saturating_add_signed(sign),
            files: totals.files.saturating_add_signed(sign * i64::from(node.content.is_some())),
            bytes: totals
                .bytes
                .saturating_add_signed(sign * node.content.as_ref().map_or(0, |it| it.size as i64)),
        };
        removed.iter().map(|entry| (&entry.node, -1)).chain(added.map(|node| (node, 1))).fold(self, shift)
    }
}

/// Stores the totals, and lets go of what no file has any more.
async fn settle(
    mut owning: Owning<'_>,
    actor: &Actor,
    id: &EnvironmentId,
    totals: Totals,
    removed: Vec<SourceEntry>,
) -> Result<()> {
    let counted = sqlx::query("UPDATE environments SET entries = $2, files = $3, bytes = $4 WHERE id = $1");
    let counted = counted.bind(id.as_str()).bind(totals.entries as i64).bind(totals.files as i64);
    counted.bind(totals.bytes as i64).execute(&mut *owning.write).await?;
    let mut digests: BTreeSet<_> =
        removed.into_iter().filter_map(|entry| Some(entry.node.content?.digest)).collect();
    let kept =
        "SELECT DISTINCT digest FROM environment_files WHERE environment_id = $1 AND digest IN ({list})";
    for row in
        Bulk::new(kept, [id.as_str().into()]).over(&mut owning.write, &Vec::from_iter(&digests)).await?
    {
        digests.remove(&row.try_get::<String, _>("digest")?);
    }
    owning.release(id.as_str(), &Vec::from_iter(digests)).await?;
    audit::record(&mut owning.write, actor, "environment.edit", id.as_str()).await?;
    owning.commit().await
}

impl Store {
    pub async fn source(&self, environment: &Environment) -> Result<Vec<SourceEntry>> {
        list(&mut *self.pool.acquire().await?, &environment.id).await
    }

    pub async fn source_entry(&self, environment: &Environment, path: &str) -> Result<Option<SourceEntry>> {
        let row = sqlx::query("SELECT * FROM environment_files WHERE environment_id = $1 AND path = $2");
        let row = row.bind(environment.id.as_str()).bind(path).fetch_optional(&self.pool).await?;
        row.as_ref().map(read).transpose()
    }

    /// Lays `tree` over the source, or in its place. The caller holds the blobs.
    pub async fn write_source(
        &self,
        actor: &Actor,
        id: &EnvironmentId,
        tree: &Tree,
        replaces: bool,
        most: Totals,
    ) -> Result<std::result::Result<Totals, Refusal>> {
        let Some((mut owning, environment)) = self.change_environment(&actor.tenant, id).await? else {
            return Ok(Err(Refusal::Gone));
        };
        let removed = if replaces {
            let cleared = sqlx::query("DELETE FROM environment_files WHERE environment_id = $1 RETURNING *");
            cleared.bind(id.as_str()).fetch_all(&mut *owning.write).await?
        } else {
            let sql =
                "DELETE FROM environment_files WHERE environment_id = $1 AND path IN ({list}) RETURNING *";
            Bulk::new(sql, [id.as_str().into()]).over(&mut owning.write, &Vec::from_iter(tree.keys())).await?
        };
        let removed = all(removed, read)?;
        let changes_kind = |old: &&SourceEntry| {
            tree.get(&old.path).is_some_and(|new| new.content.is_some() != old.node.content.is_some())
        };
        let totals = environment.totals.after(&removed, tree.values());
        match removed.iter().find(changes_kind) {
            Some(clash) if !replaces => return Ok(Err(Refusal::Clash(clash.path.clone()))),
            _ if totals.entries > most.entries => return Ok(Err(Refusal::TooMany)),
            _ if totals.bytes > most.bytes => return Ok(Err(Refusal::TooLarge)),
            _ => {}
        }
        let now = now_ms();
        let row = |(path, Node { content, executable }): (&String, &Node)| -> [Cell; 6] {
            let (digest, size) = content.clone().map(|blob| (blob.digest, blob.size as i64)).unzip();
            let (size, executable) = (size.unwrap_or(0).into(), i64::from(*executable).into());
            [id.as_str().into(), path.as_str().into(), Cell::Text(digest), size, executable, now.into()]
        };
        let sql = "INSERT INTO environment_files (environment_id, path, digest, size, executable, modified_at) VALUES {list}";
        Bulk::new(sql, []).insert(&mut owning.write, tree.iter().map(row).collect()).await?;
        let digests: Vec<_> =
            tree.values().flat_map(|node| &node.content).map(|blob| blob.digest.as_str()).collect();
        if !owning.own(id.as_str(), digests).await?.is_empty() {
            return Err(sqlx::Error::RowNotFound);
        }
        settle(owning, actor, id, totals, removed).await.map(|()| Ok(totals))
    }

    /// Deletes a file or a tree. False if there is none.
    pub async fn delete_source(&self, actor: &Actor, id: &EnvironmentId, path: &str) -> Result<bool> {
        let Some((mut owning, environment)) = self.change_environment(&actor.tenant, id).await? else {
            return Ok(false);
        };
        let deleted = sqlx::query(
            "DELETE FROM environment_files
             WHERE environment_id = $1 AND (path = $2 OR substr(path, 1, length($3)) = $3) RETURNING *",
        );
        let deleted = deleted.bind(id.as_str()).bind(path).bind(format!("{path}/"));
        let removed = all(deleted.fetch_all(&mut *owning.write).await?, read)?;
        if removed.is_empty() {
            return Ok(false);
        }
        let totals = environment.totals.after(&removed, std::iter::empty());
        settle(owning, actor, id, totals, removed).await.map(|()| true)
    }
}
