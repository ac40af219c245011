-- One schema serves SQLite and PostgreSQL: times are Unix milliseconds, JSON is text, money is billionths of
-- a dollar, and flags are 0 or 1.

CREATE TABLE tenants (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    quotas TEXT NOT NULL DEFAULT '{}',
    chains TEXT NOT NULL DEFAULT '{}',
    -- The size of its blobs together.
    stored_bytes BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    name TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,
    hint TEXT NOT NULL,
    scopes TEXT NOT NULL,
    -- Set on a key that came from TERRET_API_KEY, so that a new value replaces it.
    configured BIGINT NOT NULL,
    monthly_budget BIGINT,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE INDEX api_keys_by_tenant ON api_keys (tenant_id, id);

-- A user acts through a key of its own whose secret nobody has, so scopes, budgets and the audit log know only keys.
CREATE TABLE users (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    key_id TEXT NOT NULL UNIQUE REFERENCES api_keys (id),
    username TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    password_hash TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX users_by_tenant ON users (tenant_id, id);

CREATE TABLE sign_ins (
    digest TEXT PRIMARY KEY,
    key_id TEXT NOT NULL REFERENCES api_keys (id),
    expires_at BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_key ON sign_ins (key_id);

CREATE TABLE harnesses (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    base TEXT NOT NULL,
    -- Null once deleted. The row stays for its sessions, and so that a starter is not made again.
    settings TEXT,
    -- The base, on the harness that a tenant is given for it.
    starter_for TEXT,
    -- Counted under this row's lock, so a feed can follow its tasks in the order they were committed.
    task_count BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    UNIQUE (tenant_id, starter_for)
);

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    harness_id TEXT NOT NULL REFERENCES harnesses (id),
    title TEXT NOT NULL,
    -- For searching: SQLite folds the case of ASCII only.
    lower_title TEXT NOT NULL,
    -- The task whose words the title is, until the session is renamed.
    title_task_id TEXT,
    -- That of its latest task, or 'expired'.
    status TEXT NOT NULL,
    directory TEXT NOT NULL UNIQUE,
    runner_id TEXT,
    -- The task that brought it to that runner.
    residence TEXT NOT NULL DEFAULT '',
    conversation TEXT,
    -- Every model that it has run on.
    models TEXT NOT NULL,
    checkpoint BIGINT NOT NULL DEFAULT 0,
    checkpoint_task_id TEXT,
    -- Its artifacts that were over the limits, for a runner that sends it again.
    checkpoint_unlisted BIGINT NOT NULL DEFAULT 0,
    share_digest TEXT UNIQUE,
    share_sealed TEXT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_tenant ON sessions (tenant_id, id);
CREATE INDEX sessions_by_harness ON sessions (tenant_id, harness_id, id);
CREATE INDEX sessions_by_status ON sessions (tenant_id, status, id);
CREATE INDEX sessions_to_expire ON sessions (updated_at) WHERE status <> 'expired';

-- A row outlives its session, so that its idempotency key can never start the work again.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    session_id TEXT NOT NULL,
    harness_id TEXT NOT NULL REFERENCES harnesses (id),
    harness_position BIGINT NOT NULL,
    key_id TEXT NOT NULL REFERENCES api_keys (id),
    idempotency_key TEXT,
    request_digest TEXT,
    -- 'stored', 'unstored', 'deleted' or 'expired'.
    visibility TEXT NOT NULL,
    -- How many facts the log holds. Every append is conditional on it.
    fact_count BIGINT NOT NULL,
    cancel_requested BIGINT NOT NULL,
    base TEXT NOT NULL,
    -- The fencing token: one more than there are earlier attempts.
    attempt BIGINT NOT NULL DEFAULT 1,
    earlier_attempts TEXT NOT NULL DEFAULT '[]',
    -- Null while it waits. Also null, but with started_at set, once its runner has been given up.
    runner_id TEXT,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    finished_at BIGINT
);
CREATE UNIQUE INDEX one_running_task_per_session ON tasks (session_id) WHERE finished_at IS NULL;
CREATE UNIQUE INDEX one_task_per_idempotency_key ON tasks (tenant_id, idempotency_key)
    WHERE idempotency_key IS NOT NULL;
CREATE INDEX unfinished_tasks_by_runner ON tasks (runner_id) WHERE finished_at IS NULL;
CREATE INDEX tasks_by_session ON tasks (session_id, id);
CREATE INDEX tasks_by_harness ON tasks (harness_id, harness_position);

-- Apart from tasks, so that an append rewrites a small row and erasing a response leaves its key.
CREATE TABLE task_contents (
    task_id TEXT PRIMARY KEY REFERENCES tasks (id) ON DELETE CASCADE,
    erase_at BIGINT,
    -- As accepted while the task runs, and final afterwards.
    response TEXT NOT NULL,
    work TEXT NOT NULL,
    input TEXT NOT NULL
);
CREATE INDEX task_contents_to_erase ON task_contents (erase_at) WHERE erase_at IS NOT NULL;

-- One row for each group of facts that was committed together.
CREATE TABLE task_log (
    task_id TEXT NOT NULL REFERENCES task_contents (task_id) ON DELETE CASCADE,
    fact_count BIGINT NOT NULL,
    first_sequence BIGINT NOT NULL,
    next_sequence BIGINT NOT NULL,
    -- One JSON event a line.
    events TEXT NOT NULL,
    facts TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (task_id, fact_count)
);

-- A runner is here for as long as its lease.
CREATE TABLE runners (
    id TEXT PRIMARY KEY,
    incarnation TEXT NOT NULL,
    -- Only its newest link may claim tasks or renew the lease.
    link BIGINT NOT NULL,
    connected BIGINT NOT NULL,
    draining BIGINT NOT NULL,
    report TEXT NOT NULL,
    -- Gateways watch this count stand still, so they need not agree on the time.
    renewals BIGINT NOT NULL,
    renewed_at BIGINT NOT NULL,
    lease_seconds BIGINT NOT NULL,
    -- Makes link a key, which PostgreSQL can lock without holding up renewals.
    UNIQUE (id, link)
);

-- Messages for a runner that is linked to another gateway.
CREATE TABLE runner_orders (
    runner_id TEXT NOT NULL REFERENCES runners (id) ON DELETE CASCADE,
    message TEXT NOT NULL
);

-- The previews that requests are waiting for.
CREATE TABLE conversions (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    file_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- Totals that outlive sessions. A day is a UTC date, as YYYY-MM-DD.
CREATE TABLE daily_usage (
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    day TEXT NOT NULL,
    key_id TEXT NOT NULL,
    harness_id TEXT NOT NULL,
    model TEXT NOT NULL,
    tasks BIGINT NOT NULL,
    model_calls BIGINT NOT NULL,
    unpriced_calls BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    active_ms BIGINT NOT NULL,
    waiting_ms BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, day, key_id, harness_id, model)
);

-- What a task may spend. Whatever of it is not yet recorded as usage counts against its budgets. The row stays
-- if the task is cut off from its runner, since it may then have spent that.
CREATE TABLE allowances (
    task_id TEXT PRIMARY KEY REFERENCES tasks (id),
    tenant_id TEXT NOT NULL,
    granted BIGINT NOT NULL,
    recorded BIGINT NOT NULL,
    day TEXT NOT NULL
);
CREATE INDEX allowances_by_tenant ON allowances (tenant_id);

-- The operator's are the default tenant's, with shared set.
CREATE TABLE connections (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    shared BIGINT NOT NULL,
    name TEXT NOT NULL,
    settings TEXT NOT NULL,
    sealed_key TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (shared, tenant_id, name)
);

CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    key_id TEXT,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (tenant_id, id);

CREATE TABLE secrets (
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    name TEXT NOT NULL,
    sealed TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, name)
);

-- Each upload has a location of its own, so deleting an object cannot race with storing the same bytes again.
CREATE TABLE blobs (
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    digest TEXT NOT NULL,
    size BIGINT NOT NULL,
    location TEXT,
    -- In place of an object, for the small files of a CLI's own state. It is base64.
    content TEXT,
    PRIMARY KEY (tenant_id, digest)
);

-- A blob is stored for as long as it has an owner: a session, a file, a harness, or for a while a request.
CREATE TABLE blob_owners (
    tenant_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    owner TEXT NOT NULL,
    expires_at BIGINT,
    PRIMARY KEY (tenant_id, digest, owner),
    FOREIGN KEY (tenant_id, digest) REFERENCES blobs (tenant_id, digest)
);
CREATE INDEX blobs_by_owner ON blob_owners (owner, digest);
CREATE INDEX blob_owners_to_expire ON blob_owners (expires_at) WHERE expires_at IS NOT NULL;

-- Owners that are gone, and had too many blobs, or as sessions too many rows, to free at once.
CREATE TABLE departed_owners (
    owner TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id)
);

-- Objects to delete. A location is listed here before it is written, so a crash leaks none.
CREATE TABLE trash (
    location TEXT PRIMARY KEY,
    due_at BIGINT NOT NULL
);
CREATE INDEX trash_by_time ON trash (due_at);

-- Checkpoint N is the rows with since_checkpoint <= N < until_checkpoint. Of home, only the latest is kept.
CREATE TABLE entries (
    -- No reference, here or in files: a deleted session may have too many rows for one transaction.
    session_id TEXT NOT NULL,
    path TEXT NOT NULL,
    since_checkpoint BIGINT NOT NULL,
    until_checkpoint BIGINT,
    digest TEXT,
    entry TEXT NOT NULL,
    PRIMARY KEY (session_id, path, since_checkpoint)
);
CREATE UNIQUE INDEX current_entries ON entries (session_id, path) WHERE until_checkpoint IS NULL;
CREATE INDEX entries_by_digest ON entries (session_id, digest);

-- Uploads, which have no session, and artifacts, which keep their id as their content changes.
CREATE TABLE files (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    session_id TEXT,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    size BIGINT NOT NULL,
    purpose TEXT NOT NULL,
    -- The last task that changed it.
    task_id TEXT,
    preview TEXT,
    created_at BIGINT NOT NULL,
    -- When it left the workspace. It is no longer listed, but its citations still lead to it.
    removed_at BIGINT,
    UNIQUE (session_id, name)
);
CREATE INDEX uploads_by_tenant ON files (tenant_id, id) WHERE session_id IS NULL;
CREATE INDEX artifacts_by_task ON files (task_id) WHERE task_id IS NOT NULL;
