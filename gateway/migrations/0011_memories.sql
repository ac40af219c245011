-- Whether a grant names its agent, and whether one names everyone. They spare other tasks a look at the grants.
ALTER TABLE harnesses ADD COLUMN has_memories BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenants ADD COLUMN shares_memories BIGINT NOT NULL DEFAULT 0;
-- Its default memory, and when it was primed.
ALTER TABLE sessions ADD COLUMN memory TEXT;

CREATE TABLE memories (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    parent_id TEXT,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    restricted BIGINT NOT NULL,
    depth BIGINT NOT NULL DEFAULT 0,
    -- How far up grants still count: the distance to the nearest restricted memory, or else to the root.
    reach BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
CREATE INDEX memories_by_parent ON memories (tenant_id, parent_id, id);

-- Each memory with each of its ancestors, and with itself at distance 0.
CREATE TABLE memory_ancestors (
    memory_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    ancestor_id TEXT NOT NULL,
    distance BIGINT NOT NULL,
    PRIMARY KEY (memory_id, ancestor_id)
);
CREATE INDEX memory_descendants ON memory_ancestors (ancestor_id, distance, memory_id);

CREATE TABLE memory_grants (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    memory_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    principal TEXT NOT NULL,
    -- Bits: read, write, create, delete.
    privileges BIGINT NOT NULL,
    UNIQUE (memory_id, principal)
);
CREATE INDEX memory_grants_by_principal ON memory_grants (tenant_id, principal);

CREATE TABLE harness_memories (
    harness_id TEXT PRIMARY KEY REFERENCES harnesses (id),
    tenant_id TEXT NOT NULL,
    default_memory_id TEXT REFERENCES memories (id) ON DELETE SET NULL,
    observe BIGINT NOT NULL
);
CREATE INDEX harnesses_by_default_memory ON harness_memories (default_memory_id);

CREATE TABLE memory_records (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    memory_id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
    -- Of an observed episode, so that it is kept once.
    digest TEXT,
    UNIQUE (memory_id, digest)
);

CREATE TABLE memory_versions (
    record_id TEXT NOT NULL REFERENCES memory_records (id) ON DELETE CASCADE,
    version BIGINT NOT NULL,
    tenant_id TEXT NOT NULL,
    memory_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- 'active', 'superseded' or 'forgotten'.
    status TEXT NOT NULL,
    standing BIGINT NOT NULL,
    -- The same for facts of which only one can be true at a time.
    rivalry TEXT,
    valid_from BIGINT,
    valid_to BIGINT,
    written_at BIGINT NOT NULL,
    invalidated_at BIGINT,
    -- Its search terms, a space apart.
    words TEXT NOT NULL,
    statement TEXT NOT NULL,
    PRIMARY KEY (record_id, version)
);
CREATE INDEX memory_versions_by_memory ON memory_versions (memory_id, status, record_id);
CREATE INDEX standing_memory_versions ON memory_versions (memory_id, written_at) WHERE standing = 1;
CREATE INDEX rival_memory_versions ON memory_versions (rivalry, valid_from) WHERE rivalry IS NOT NULL;

-- A row for each value in a version's attributes, in a form that sorts as text.
CREATE TABLE memory_attributes (
    record_id TEXT NOT NULL REFERENCES memory_records (id) ON DELETE CASCADE,
    version BIGINT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    value TEXT NOT NULL
);
CREATE INDEX memory_attributes_by_version ON memory_attributes (record_id, version);

-- The references of each record's latest version, so that they can be followed backwards.
CREATE TABLE memory_links (
    record_id TEXT NOT NULL REFERENCES memory_records (id) ON DELETE CASCADE,
    target_id TEXT NOT NULL,
    rel TEXT NOT NULL,
    PRIMARY KEY (record_id, target_id, rel)
);
CREATE INDEX memory_links_by_target ON memory_links (target_id, rel);

-- The sessions that a record came from or was shown to, which erasing it cannot reach. The rows of a session
-- that was observed outlive it, as its episodes do.
CREATE TABLE memory_copies (
    session_id TEXT NOT NULL,
    record_id TEXT NOT NULL,
    -- Whether the record is the episode of one of the session's turns.
    observed BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (session_id, record_id)
);
CREATE INDEX memory_copies_by_record ON memory_copies (record_id);

-- What each write with an idempotency key did, as ids and never as content.
CREATE TABLE memory_receipts (
    tenant_id TEXT NOT NULL,
    principal TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    request_digest TEXT NOT NULL,
    receipt TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, principal, idempotency_key)
);
CREATE INDEX memory_receipts_to_prune ON memory_receipts (created_at);

-- only postgres
CREATE INDEX memory_search ON memory_versions USING gin (array_to_tsvector(string_to_array(words, ' ')));

-- only sqlite
-- Backups leave out every memory_search table, and these triggers fill them again on a restore.
CREATE VIRTUAL TABLE memory_search USING fts5 (tenant, words, content = '', tokenize = 'ascii');
INSERT INTO memory_search (memory_search, rank) VALUES ('secure-delete', 1);
-- A row with no record is a deleted version's, whose words have yet to be taken out of the index.
CREATE TABLE memory_search_keys (
    id INTEGER PRIMARY KEY,
    record_id TEXT,
    version BIGINT NOT NULL,
    erased_tenant_id TEXT,
    erased_words TEXT,
    UNIQUE (record_id, version)
);
CREATE INDEX memory_search_erased ON memory_search_keys (erased_tenant_id) WHERE erased_tenant_id IS NOT NULL;
CREATE TRIGGER memory_search_add AFTER INSERT ON memory_versions BEGIN
    INSERT INTO memory_search_keys (record_id, version) VALUES (new.record_id, new.version);
    INSERT INTO memory_search (rowid, tenant, words) VALUES (last_insert_rowid(), replace(new.tenant_id, '_', ''), new.words);
END;
CREATE TRIGGER memory_search_remove AFTER DELETE ON memory_versions BEGIN
    UPDATE memory_search_keys SET record_id = NULL, erased_tenant_id = old.tenant_id, erased_words = old.words
    WHERE record_id = old.record_id AND version = old.version;
END;
CREATE TRIGGER memory_search_purge AFTER DELETE ON memory_search_keys BEGIN
    INSERT INTO memory_search (memory_search, rowid, tenant, words)
    VALUES ('delete', old.id, replace(old.erased_tenant_id, '_', ''), old.erased_words);
END;
