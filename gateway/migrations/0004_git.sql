-- Where the session's files come from, and the commit once it has been cloned.
ALTER TABLE sessions ADD COLUMN repository TEXT;

-- The pushes that requests are waiting for.
CREATE TABLE pushes (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    request TEXT NOT NULL,
    outcome TEXT,
    expires_at BIGINT NOT NULL
);
