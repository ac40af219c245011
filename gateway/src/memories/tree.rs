//! Making, moving, listing and deleting memories.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use terret_protocol::id::MemoryId;
use terret_protocol::now_ms;
use utoipa::{IntoParams, ToSchema};

use super::{MAX_DEPTH, Visit, bounded, check, foreign_cursor, invalid, next_page, present, provider};
use crate::error::{Resource, Result};
use crate::store::memories::{Listing, Node, Privilege, Privileges, Surroundings};

const MAX_NAME_CHARS: usize = 200;
const MAX_DESCRIPTION_CHARS: usize = 2000;
const MAX_NEIGHBOURS: usize = 100;
/// They are ignored, so that a memory can be sent back as it was read.
const READ_ONLY: [&str; 8] =
    ["id", "object", "ancestors", "privileges", "records", "children", "createdAt", "updatedAt"];

#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "object", rename = "memory")]
pub struct Memory {
    pub id: MemoryId,
    pub name: String,
    pub description: String,
    /// Null on a root, and when the caller cannot see the parent.
    pub parent_id: Option<MemoryId>,
    /// Root first, as far up as the caller can see.
    pub ancestors: Vec<MemoryId>,
    /// Grants on its ancestors do not reach it.
    pub restricted: bool,
    pub provider: &'static str,
    /// The caller's.
    pub privileges: Vec<Privilege>,
    /// Its own active records; 0 for a caller that may not read them.
    pub records: MemoryCount,
    pub children: MemoryCount,
    #[serde(rename = "createdAt")]
    pub created_at_ms: i64,
    #[serde(rename = "updatedAt")]
    pub updated_at_ms: i64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct MemoryCount {
    pub count: u64,
}

/// A field that is left out stays as it is.
#[derive(Deserialize, ToSchema)]
pub struct MemoryWrite {
    /// Required on a new memory.
    name: Option<String>,
    /// An agent reads it to decide whether to look inside.
    description: Option<String>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    parent_id: Option<Option<String>>,
    restricted: Option<bool>,
    provider: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    others: serde_json::Map<String, Value>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TreeQuery {
    /// List this memory's children.
    parent: Option<String>,
    /// List every readable memory below this one.
    ancestor: Option<String>,
    /// Also list each memory on which the caller's privileges are not its parent's.
    granted: Option<bool>,
    /// 200 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "list")]
pub struct MemoryList {
    pub data: Vec<Memory>,
    pub next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct MemoryDeletion {
    id: MemoryId,
    deleted: bool,
    /// Those that went with it, itself included, that the caller could see.
    memories: Vec<MemoryId>,
}

/// Where a reader can go from a memory.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = MemoryNeighbours)]
pub struct Neighbours {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub parent: Option<Memory>,
    /// The newest hundred that the caller may read.
    pub children: Vec<Memory>,
    #[serde(skip)]
    pub has_more: bool,
}

impl MemoryWrite {
    /// All but the parent.
    fn apply(&mut self, node: &mut Node) -> Result<()> {
        if let Some(unknown) = self.others.keys().find(|field| !READ_ONLY.contains(&field.as_str())) {
            return Err(invalid(unknown, "is not a field of a memory"));
        }
        if self.provider.as_deref().is_some_and(|named| named != provider::ID) {
            return Err(invalid("provider", format!("must be '{}'", provider::ID)));
        }
        node.name = self.name.take().unwrap_or_else(|| node.name.clone());
        node.description = self.description.take().unwrap_or_else(|| node.description.clone());
        node.restricted = self.restricted.unwrap_or(node.restricted);
        if node.name.trim().is_empty()
            || node.name.chars().count() > MAX_NAME_CHARS
            || node.name.contains(char::is_control)
        {
            return Err(invalid("name", format!("must be one line of 1 to {MAX_NAME_CHARS} characters")));
        }
        if node.description.chars().count() > MAX_DESCRIPTION_CHARS {
            return Err(invalid(
                "description",
                format!("can have at most {MAX_DESCRIPTION_CHARS} characters"),
            ));
        }
        Ok(())
    }
}

impl Visit<'_> {
    pub async fn memory(&mut self, id: &MemoryId) -> Result<Memory> {
        let node = self.require(id, Privilege::Read).await?;
        self.describe_one(node).await
    }

    pub async fn memories(&mut self, query: TreeQuery) -> Result<MemoryList> {
        let limit = bounded("limit", query.limit, 200, 1..=1000)? as usize;
        let place = |cursor: &str| {
            let (depth, id) = cursor.split_once('_')?;
            depth.parse::<u32>().ok().zip(MemoryId::parse(id))
        };
        let cursor = query.cursor.as_deref().filter(|cursor| !cursor.is_empty());
        let after = cursor.map(|cursor| place(cursor).ok_or_else(foreign_cursor)).transpose()?;
        let top = query
            .parent
            .as_ref()
            .or(query.ancestor.as_ref())
            .map(|id| MemoryId::from_client(id))
            .transpose()?;
        let listing =
            match (&top, query.parent.is_some(), query.ancestor.is_some(), query.granted == Some(true)) {
                (None, _, _, false) => Listing::Entries,
                (None, _, _, true) => Listing::Granted,
                (Some(id), true, false, false) => Listing::Children(id, i64::MAX),
                (Some(id), false, true, false) => Listing::Descendants(id),
                _ => {
                    return Err(invalid(
                        "parent",
                        "cannot be combined with 'ancestor' or 'granted', nor they with each other",
                    ));
                }
            };
        if let Some(id) = &top {
            self.visible(id).await?;
        }
        let mut nodes =
            self.store.nodes(listing, after.as_ref().map(|(depth, id)| (*depth, id)), limit + 1).await?;
        let next = next_page(&mut nodes, limit, |node| format!("{}_{}", node.depth, node.id));
        Ok(MemoryList { data: self.describe(nodes).await?, next })
    }

    pub async fn create(mut self, mut request: MemoryWrite) -> Result<Memory> {
        if let Some(id) = self.earlier()? {
            let node = self.visible(&id).await?;
            return self.describe_one(node).await;
        }
        let mut node = Node {
            id: MemoryId::generate(),
            parent: None,
            name: String::new(),
            description: String::new(),
            restricted: false,
            depth: 0,
            privileges: Privileges::ALL,
            created_at_ms: now_ms(),
            updated_at_ms: now_ms(),
        };
        request.apply(&mut node)?;
        if let Some(parent) = request.parent_id.flatten() {
            node.parent = Some(self.new_parent(&node.id, &parent).await?);
        }
        self.store.put_node(&node, false).await?;
        let creator = self.store.member.principal();
        self.store.put_grant(&node.id, &creator, Privileges::ALL).await?;
        self.conclude("memory.create", &node.id).await
    }

    pub async fn update(mut self, id: &MemoryId, mut request: MemoryWrite) -> Result<Memory> {
        let before = self.visible(id).await?;
        if self.earlier.is_some() {
            return self.describe_one(before).await;
        }
        let mut node = before.clone();
        request.apply(&mut node)?;
        // The null that stands for a parent out of sight must not move a memory that is sent back as read.
        let shown_parent = self.describe_one(before.clone()).await?.parent_id;
        let new_parent = request
            .parent_id
            .filter(|parent| parent.as_deref() != shown_parent.as_ref().map(MemoryId::as_str));
        let is_placed = new_parent.is_none() && node.restricted == before.restricted;
        if !is_placed {
            check(&before, Privilege::Delete)?;
        }
        if is_placed || (&node.name, &node.description) != (&before.name, &before.description) {
            check(&before, Privilege::Write)?;
        }
        match new_parent {
            Some(Some(parent)) => node.parent = Some(self.new_parent(id, &parent).await?),
            Some(None) => node.parent = None,
            None => {}
        }
        self.store.put_node(&node, is_placed).await?;
        self.conclude("memory.update", id).await
    }

    pub async fn delete(mut self, id: &MemoryId) -> Result<MemoryDeletion> {
        if let Some(memories) = self.earlier()? {
            self.store.finish_erasing().await?;
            return Ok(MemoryDeletion { id: id.clone(), deleted: true, memories });
        }
        self.require(id, Privilege::Delete).await?;
        let memories = self.store.delete_node(id).await?;
        self.store.audit("memory.delete", id.as_str()).await?;
        self.commit(&memories).await?;
        Ok(MemoryDeletion { id: id.clone(), deleted: true, memories })
    }

    async fn new_parent(&mut self, child: &MemoryId, named: &str) -> Result<MemoryId> {
        let about = |error: crate::error::Error| error.param("parent_id");
        let id = MemoryId::from_client(named).map_err(about)?;
        let parent = self.require(&id, Privilege::Create).await.map_err(about)?;
        match self.store.subtree(child, &id).await? {
            (_, true) => Err(invalid("parent_id", "is this memory, or lies below it")),
            (height, _) if parent.depth + 1 + height > MAX_DEPTH.into() => Err(invalid(
                "parent_id",
                format!("would put a memory more than {MAX_DEPTH} levels below its root"),
            )),
            _ => Ok(id),
        }
    }

    /// Answers even if the change has shut the member out.
    async fn conclude(mut self, action: &str, id: &MemoryId) -> Result<Memory> {
        self.store.audit(action, id.as_str()).await?;
        let node = self.store.node(id).await?.ok_or_else(|| id.not_found())?;
        let memory = self.describe_one(node).await?;
        self.commit(id).await.map(|()| memory)
    }

    pub(super) async fn neighbours(&mut self, node: &Node) -> Result<Neighbours> {
        let mut nodes =
            self.store.nodes(Listing::Children(&node.id, i64::MAX), None, MAX_NEIGHBOURS + 1).await?;
        let has_more = nodes.len() > MAX_NEIGHBOURS;
        nodes.truncate(MAX_NEIGHBOURS);
        if let Some(parent) = &node.parent {
            nodes.extend(self.store.node(parent).await?);
        }
        nodes.retain(|node| node.privileges.has(Privilege::Read));
        let mut children = self.describe(nodes).await?;
        let parent = children.pop_if(|last| Some(&last.id) == node.parent.as_ref());
        Ok(Neighbours { parent, children, has_more })
    }

    async fn describe_one(&mut self, node: Node) -> Result<Memory> {
        let id = node.id.clone();
        self.describe(vec![node]).await?.pop().ok_or_else(|| id.not_found())
    }

    pub(super) async fn describe(&mut self, nodes: Vec<Node>) -> Result<Vec<Memory>> {
        if nodes.is_empty() {
            return Ok(Vec::new());
        }
        let mut surroundings = self.store.surroundings(&nodes).await?;
        let describe = |node: Node| {
            let Surroundings { ancestors, records, children } =
                surroundings.remove(&node.id).unwrap_or_default();
            Memory {
                id: node.id,
                name: node.name,
                description: node.description,
                parent_id: ancestors.last().cloned(),
                ancestors,
                restricted: node.restricted,
                provider: provider::ID,
                privileges: node.privileges.list(),
                records: MemoryCount {
                    count: if node.privileges.has(Privilege::Read) { records } else { 0 },
                },
                children: MemoryCount { count: children },
                created_at_ms: node.created_at_ms,
                updated_at_ms: node.updated_at_ms,
            }
        };
        Ok(nodes.into_iter().map(describe).collect())
    }
}
