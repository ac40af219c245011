-- The session's checkpoint when the task was accepted, and the one that the task made, if it made one.
ALTER TABLE tasks ADD COLUMN checkpoint_before BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN checkpoint_after BIGINT;

-- How many steers and decisions it has been sent, so that its recorder knows when to look for them.
ALTER TABLE tasks ADD COLUMN interventions BIGINT NOT NULL DEFAULT 0;
-- On a session's first task: the turns that it imported, or took over from another session.
ALTER TABLE task_contents ADD COLUMN prior_turns TEXT;
ALTER TABLE sessions ADD COLUMN branched_from TEXT;
ALTER TABLE sessions ADD COLUMN has_secrets BIGINT NOT NULL DEFAULT 0;

CREATE TABLE steers (
    id TEXT PRIMARY KEY,
    task_id TEXT NOT NULL REFERENCES task_contents (task_id) ON DELETE CASCADE,
    text TEXT NOT NULL,
    -- Null until the runner says.
    outcome TEXT
);
CREATE INDEX steers_by_task ON steers (task_id);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    task_id TEXT NOT NULL REFERENCES task_contents (task_id) ON DELETE CASCADE,
    held_call TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    decided_by TEXT,
    -- Whether the CLI has been told.
    released BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    decided_at BIGINT
);
CREATE INDEX approvals_by_tenant ON approvals (tenant_id, id);
CREATE INDEX approvals_by_status ON approvals (tenant_id, status, id);
CREATE INDEX approvals_by_task ON approvals (task_id);

-- Only those that no task has answered or passed over.
CREATE TABLE questions (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    session_id TEXT NOT NULL UNIQUE,
    task_id TEXT NOT NULL UNIQUE REFERENCES task_contents (task_id) ON DELETE CASCADE,
    question TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);
CREATE INDEX questions_by_tenant ON questions (tenant_id, id);

-- Kept for as long as the session, whose later turns may print them too.
CREATE TABLE secret_answers (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    sealed TEXT NOT NULL
);
CREATE INDEX secret_answers_by_session ON secret_answers (session_id);
