//! The tree of memories.

use std::collections::HashMap;

use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::id::MemoryId;
use terret_protocol::now_ms;

use super::{EVERYONE, Memories, Privileges};
use crate::store::Result;
use crate::store::bulk::Cell;
use crate::store::row::{Columns, all, to_json};

#[derive(Clone, Debug)]
pub struct Node {
    pub id: MemoryId,
    pub parent: Option<MemoryId>,
    pub name: String,
    pub description: String,
    pub restricted: bool,
    pub depth: u64,
    /// The member's.
    pub privileges: Privileges,
    pub created_at_ms: i64,
    pub updated_at_ms: i64,
}

#[derive(Clone, Copy)]
pub enum Listing<'a> {
    /// Those whose parent the member cannot see.
    Entries,
    /// Those on which the member's privileges are not the parent's.
    Granted,
    /// With the time by which they must have been made.
    Children(&'a MemoryId, i64),
    Descendants(&'a MemoryId),
    These(&'a [MemoryId]),
}

/// What a member can see around a memory.
#[derive(Default)]
pub struct Surroundings {
    /// Root first, as far up as each is visible.
    pub ancestors: Vec<MemoryId>,
    pub records: u64,
    pub children: u64,
}

fn read(row: &AnyRow) -> Result<Node> {
    Ok(Node {
        id: row.id("id")?,
        parent: row.optional_id("parent_id")?,
        name: row.try_get("name")?,
        description: row.json("description")?,
        restricted: row.count("restricted")? > 0,
        depth: row.count("depth")?,
        privileges: Privileges(row.count("privileges")? as u8),
        created_at_ms: row.try_get("created_at")?,
        updated_at_ms: row.try_get("updated_at")?,
    })
}

impl Memories<'_> {
    /// Also one on which the member holds nothing.
    pub async fn node(&mut self, id: &MemoryId) -> Result<Option<Node>> {
        let mut sql = self.sql();
        let (id, privileges) = (sql.value(id.as_str()), sql.privileges("m.id"));
        let text = format!(
            "SELECT m.*, {privileges} AS privileges FROM memories m WHERE m.tenant_id = $1 AND m.id = {id}"
        );
        Ok(all(self.rows(sql, text).await?, read)?.pop())
    }

    /// Those that the member can see, highest first and then newest first. `after` is a depth and an id.
    pub async fn nodes(
        &mut self,
        listing: Listing<'_>,
        after: Option<(u32, &MemoryId)>,
        limit: usize,
    ) -> Result<Vec<Node>> {
        let mut sql = self.sql();
        let (own, parents) = (sql.privileges("m.id"), sql.privileges("m.parent_id"));
        // Nowhere else can privileges begin or change.
        let granted = format!(
            "m.id IN (SELECT memory_id FROM memory_grants WHERE tenant_id = $1 AND principal IN ($2, '{EVERYONE}'))"
        );
        let mut condition = match listing {
            Listing::Entries | Listing::Granted if self.member.is_administrator => {
                "m.parent_id IS NULL".into()
            }
            Listing::Entries => format!("{granted} AND {parents} = 0"),
            Listing::Granted => format!("{granted} AND {parents} <> {own}"),
            Listing::Children(parent, by) => {
                format!("m.parent_id = {} AND m.created_at <= {}", sql.value(parent.as_str()), sql.value(by))
            }
            Listing::Descendants(ancestor) => format!(
                "m.id IN (SELECT memory_id FROM memory_ancestors WHERE ancestor_id = {} AND distance > 0) AND {}",
                sql.value(ancestor.as_str()),
                sql.may_read("m.id")
            ),
            Listing::These(ids) => format!("m.id IN {}", sql.list(ids)),
        };
        if let Some((depth, id)) = after {
            condition += &format!(
                " AND (m.depth > {depth} OR m.depth = {depth} AND m.id < {})",
                sql.value(id.as_str())
            );
        }
        let text = format!(
            "SELECT m.*, {own} AS privileges FROM memories m WHERE m.tenant_id = $1 AND {condition} AND {own} <> 0
             ORDER BY m.depth, m.id DESC LIMIT {limit}"
        );
        all(self.rows(sql, text).await?, read)
    }

    /// Whether the member may write anywhere.
    pub async fn can_write_somewhere(&mut self) -> Result<bool> {
        let sql = "SELECT 1 FROM memory_grants WHERE tenant_id = $1 AND principal IN ($2, $3) AND (privileges & 2) = 2 LIMIT 1";
        Ok(!self.run(sql, [EVERYONE.into()]).await?.is_empty())
    }

    pub async fn surroundings(&mut self, nodes: &[Node]) -> Result<HashMap<MemoryId, Surroundings>> {
        let mut sql = self.sql();
        let text = format!(
            "SELECT m.id,
                    (SELECT COUNT(*) FROM memory_versions v WHERE v.memory_id = m.id AND v.status = 'active') AS records,
                    (SELECT COUNT(*) FROM memories c WHERE c.tenant_id = $1 AND c.parent_id = m.id AND {} <> 0) AS children
             FROM memories m WHERE m.tenant_id = $1 AND m.id IN {}",
            sql.privileges("c.id"),
            sql.list(nodes.iter().map(|node| &node.id))
        );
        let mut found = HashMap::new();
        for row in self.rows(sql, text).await? {
            let (records, children) = (row.count("records")?, row.count("children")?);
            found.insert(row.id("id")?, Surroundings { ancestors: Vec::new(), records, children });
        }
        let mut sql = self.sql();
        let text = format!(
            "SELECT a.memory_id, a.ancestor_id, {} AS privileges FROM memory_ancestors a
             WHERE a.memory_id IN {} AND a.distance > 0 ORDER BY a.distance DESC",
            sql.privileges("a.ancestor_id"),
            sql.list(found.keys())
        );
        for row in self.rows(sql, text).await? {
            let ancestors = &mut found.entry(row.id("memory_id")?).or_default().ancestors;
            match row.count("privileges")? {
                0 => ancestors.clear(),
                _ => ancestors.push(row.id("ancestor_id")?),
            }
        }
        Ok(found)
    }

    /// How many levels lie below a memory, and whether `other` is that memory or among them.
    pub async fn subtree(&mut self, id: &MemoryId, other: &MemoryId) -> Result<(u64, bool)> {
        let sql =
            "SELECT COALESCE(MAX(distance), 0) AS height, COUNT(CASE WHEN memory_id = $4 THEN 1 END) AS found
                   FROM memory_ancestors WHERE ancestor_id = $3";
        let row = self
            .run(sql, [id.as_str().into(), other.as_str().into()])
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?;
        Ok((row.count("height")?, row.count("found")? > 0))
    }

    /// Creates or changes a memory. `is_placed` says that its parent and its restriction are as they were.
    pub async fn put_node(&mut self, node: &Node, is_placed: bool) -> Result<()> {
        let id = || Cell::from(node.id.as_str());
        let parent = || Cell::Text(node.parent.as_ref().map(MemoryId::to_string));
        let sql = "INSERT INTO memories (tenant_id, id, parent_id, name, description, restricted, created_at, updated_at)
                   VALUES ($1, $3, $4, $5, $6, $7, $8, $8) ON CONFLICT (id) DO UPDATE
                   SET parent_id = $4, name = $5, description = $6, restricted = $7, updated_at = $8 WHERE memories.tenant_id = $1";
        let (description, restricted) =
            (to_json(&node.description)?.into(), i64::from(node.restricted).into());
        self.run(sql, [id(), parent(), node.name.as_str().into(), description, restricted, now_ms().into()])
            .await?;
        if is_placed {
            return Ok(());
        }
        for sql in [
            "INSERT INTO memory_ancestors (memory_id, ancestor_id, distance) VALUES ($3, $3, 0) ON CONFLICT DO NOTHING",
            "DELETE FROM memory_ancestors WHERE memory_id IN (SELECT memory_id FROM memory_ancestors WHERE ancestor_id = $3)
             AND ancestor_id IN (SELECT ancestor_id FROM memory_ancestors WHERE memory_id = $3 AND distance > 0)",
            "INSERT INTO memory_ancestors (memory_id, ancestor_id, distance)
             SELECT below.memory_id, above.ancestor_id, below.distance + above.distance + 1
             FROM memory_ancestors below, memory_ancestors above WHERE below.ancestor_id = $3 AND above.memory_id = $4",
            "UPDATE memories SET depth = (SELECT MAX(distance) FROM memory_ancestors WHERE memory_id = memories.id),
                 reach = (SELECT MIN(a.distance) FROM memory_ancestors a JOIN memories up ON up.id = a.ancestor_id
                          WHERE a.memory_id = memories.id AND (up.restricted = 1 OR up.parent_id IS NULL))
             WHERE id IN (SELECT memory_id FROM memory_ancestors WHERE ancestor_id = $3)",
        ] {
            self.run(sql, [id(), parent()]).await?;
        }
        Ok(())
    }

    /// Deletes a memory and all that is below it, and gives those of them that the member could see.
    pub async fn delete_node(&mut self, id: &MemoryId) -> Result<Vec<MemoryId>> {
        let mut sql = self.sql();
        let text = format!(
            "SELECT a.memory_id FROM memory_ancestors a WHERE a.ancestor_id = {} AND {} <> 0 ORDER BY a.distance, a.memory_id",
            sql.value(id.as_str()),
            sql.privileges("a.memory_id")
        );
        let seen = all(self.rows(sql, text).await?, |row| row.id("memory_id"))?;
        let owners = "SELECT r.id FROM memory_ancestors a JOIN memory_records r ON r.memory_id = a.memory_id
                      WHERE r.tenant_id = $1 AND a.ancestor_id = $3 AND EXISTS (SELECT 1 FROM blob_owners WHERE owner = r.id)";
        let owners: Vec<String> = all(self.run(owners, [id.as_str().into()]).await?, |row| row.try_get(0))?;
        for owner in owners {
            self.owning()?.release_all(&owner).await?;
        }
        let delete = "DELETE FROM memories WHERE tenant_id = $1 AND id IN (SELECT memory_id FROM memory_ancestors WHERE ancestor_id = $3)";
        self.run(delete, [id.as_str().into()]).await?;
        self.note_erasure();
        self.note_grantees().await.map(|()| seen)
    }
}
