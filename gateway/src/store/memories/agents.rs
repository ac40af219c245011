//! What ties memories to harnesses, sessions and turns.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sqlx::{AnyConnection, AssertSqlSafe};
use terret_protocol::id::{HarnessId, MemoryId, RecordId, SessionId};
use terret_protocol::link::Work;
use terret_protocol::response::{Item, Response};
use terret_protocol::text::{one_line, prefix};

use super::{EPISODE, Member, Memories, Privilege, Version, Way};
use crate::store::bulk::{Bulk, Cell};
use crate::store::engine::{Durability, Manner, Write};
use crate::store::row::{Columns, all, to_json};
use crate::store::tasks::{Task, Visibility};
use crate::store::{Result, Store};

/// Of the request, and of the answer.
const MAX_OBSERVED_BYTES: usize = 16 << 10;
const MAX_OBSERVED_TOOLS: usize = 50;

pub struct AgentSettings {
    pub default: Option<MemoryId>,
    pub observe: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionMemory {
    /// What its first task named.
    pub named: Option<MemoryId>,
    /// That, or else its harness's default when its latest task was accepted.
    pub default: Option<MemoryId>,
    /// Every turn is given the standing records of this moment, so that its instructions stay the same.
    pub primed_at_ms: i64,
}

/// What a task's session is to remember of its priming.
pub struct Primed {
    pub session: SessionMemory,
    pub records: Vec<RecordId>,
    /// The session that it is made from, whose copies it may have too.
    pub source: Option<SessionId>,
}

impl Primed {
    pub(in crate::store) async fn record(&self, write: &mut Write, session: &SessionId) -> Result<()> {
        note_copies(write, session, &self.records).await?;
        if let Some(source) = &self.source {
            let sql = "INSERT INTO memory_copies (session_id, record_id)
                       SELECT $1, record_id FROM memory_copies WHERE session_id = $2 ON CONFLICT DO NOTHING";
            sqlx::query(sql).bind(session.as_str()).bind(source.as_str()).execute(&mut **write).await?;
        }
        let values = [session.as_str().into(), to_json(&self.session)?.into()];
        write.defer("UPDATE sessions SET memory = $2 WHERE id = $1", values).await
    }
}

async fn note_copies(write: &mut AnyConnection, session: &SessionId, records: &[RecordId]) -> Result<()> {
    let rows = records.iter().map(|record| [session.as_str().into(), record.as_str().into()]).collect();
    let sql = "INSERT INTO memory_copies (session_id, record_id) VALUES {list} ON CONFLICT DO NOTHING";
    Bulk::new(sql, []).insert(write, rows).await.map(drop)
}

impl Memories<'_> {
    pub async fn agent_settings(&mut self, harness: &HarnessId) -> Result<AgentSettings> {
        let sql = "SELECT * FROM harness_memories WHERE tenant_id = $1 AND harness_id = $3";
        Ok(match self.run(sql, [harness.as_str().into()]).await?.pop() {
            Some(row) => AgentSettings {
                default: row.optional_id("default_memory_id")?,
                observe: row.count("observe")? > 0,
            },
            None => AgentSettings { default: None, observe: true },
        })
    }

    pub async fn put_agent_settings(&mut self, harness: &HarnessId, settings: &AgentSettings) -> Result<()> {
        let sql = "INSERT INTO harness_memories (tenant_id, harness_id, default_memory_id, observe) VALUES ($1, $3, $4, $5)
                   ON CONFLICT (harness_id) DO UPDATE SET default_memory_id = $4, observe = $5";
        let default = Cell::Text(settings.default.as_ref().map(MemoryId::to_string));
        self.run(sql, [harness.as_str().into(), default, i64::from(settings.observe).into()]).await.map(drop)
    }

    /// Whether this attempt of the task is still under way.
    pub async fn is_running(&mut self, task: &Task) -> Result<bool> {
        let sql = "SELECT 1 FROM tasks WHERE tenant_id = $1 AND id = $3 AND attempt = $4
                   AND runner_id IS NOT NULL AND finished_at IS NULL";
        Ok(!self.run(sql, [task.id.as_str().into(), i64::from(task.attempt()).into()]).await?.is_empty())
    }
}

impl Store {
    /// Notes that the task's session has seen these records.
    pub async fn note_memory_copies(&self, task: &Task, records: &[RecordId]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let mut write = self.begin(Durability::Unsynced, Manner::Grouped).await?;
        note_copies(&mut write, &task.session_id, records).await?;
        write.commit().await
    }

    /// Keeps a turn in its default memory. It is part of the commit that ends the task, so it happens once, and
    /// before anyone hears of the end.
    pub(in crate::store) async fn observe_turn(
        &self,
        write: &mut Write,
        task: &Task,
        response: &Response,
    ) -> Result<()> {
        let is_kept = task.visibility == Visibility::Stored && !response.output.is_empty();
        let Some(memory) = response.metadata.memory.as_ref().filter(|_| is_kept) else { return Ok(()) };
        // Not the tenant's row, as other writers take: this one already has the session's, which comes after it.
        let hold = format!("SELECT id FROM memories WHERE id = $1{}", write.keeping_keys());
        sqlx::query(AssertSqlSafe(hold)).bind(memory.as_str()).fetch_all(&mut **write).await?;
        let agent = Member::agent(&task.tenant, &task.harness_id);
        let mut memories = Memories { member: &agent, way: Way::Within(write), is_sqlite: self.is_sqlite() };
        let may_write =
            memories.node(memory).await?.is_some_and(|node| node.privileges.has(Privilege::Write));
        if !may_write || !memories.agent_settings(&task.harness_id).await?.observe {
            return Ok(());
        }
        // The response may have been deleted since `task` was read.
        let sql = "SELECT c.work FROM task_contents c JOIN tasks t ON t.id = c.task_id
                   WHERE t.tenant_id = $1 AND t.id = $3 AND t.visibility = 'stored'";
        let work = memories.run(sql, [task.id.as_str().into()]).await?;
        let Some(work) = all(work, |row| row.json::<Work>("work"))?.pop() else {
            return Ok(());
        };
        let mut episode = Version::first(memory, EPISODE, agent.writer.clone());
        episode.valid_from = Some(task.created_at_ms);
        (episode.statement.content, episode.statement.attributes) = turn(work, response);
        if memories.is_sqlite {
            super::wiping::start(memories.connection()).await?;
        }
        let record = memories.add_record(&episode, None).await?;
        if memories.is_sqlite {
            super::wiping::stop(memories.connection()).await?;
        }
        let sql = "INSERT INTO memory_copies (session_id, record_id, observed) VALUES ($3, $4, 1)";
        memories.run(sql, [task.session_id.as_str().into(), record.as_str().into()]).await.map(drop)
    }
}

/// An episode's content and attributes.
fn turn(work: Work, response: &Response) -> (Vec<Value>, Map<String, Value>) {
    let request = work.user_text.as_ref().unwrap_or(&work.prompt);
    let request = [request.as_str()].into_iter().chain(response.steers()).collect::<Vec<_>>().join("\n\n");
    let sides =
        [("user", request), ("assistant", response.text())].into_iter().filter(|(_, text)| !text.is_empty());
    let content = sides.map(
        |(role, text)| json!({ "type": "text", "role": role, "text": prefix(&text, MAX_OBSERVED_BYTES) }),
    );
    let mut tools = Vec::new();
    for item in &response.output {
        if let Item::FunctionCall { name, .. } = item
            && tools.len() < MAX_OBSERVED_TOOLS
            && !tools.contains(&one_line(name, 100))
        {
            tools.push(one_line(name, 100));
        }
    }
    let attributes = [
        ("session_id", json!(response.metadata.session_id)),
        ("response_id", json!(response.id)),
        ("status", json!(response.status)),
        ("tools", json!(tools)),
    ];
    (content.collect(), attributes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}
