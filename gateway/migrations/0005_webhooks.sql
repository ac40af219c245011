CREATE TABLE webhooks (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    url TEXT NOT NULL,
    description TEXT NOT NULL,
    -- A JSON list of event types.
    events TEXT NOT NULL,
    enabled BIGINT NOT NULL,
    sealed_secret TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX webhooks_by_tenant ON webhooks (tenant_id, id);

-- The outbox, and afterwards the log. It has no foreign key, so that deleting a webhook can neither fail nor
-- hold up the commit of a task. What a deleted webhook leaves is out of reach, and is pruned with the rest.
CREATE TABLE webhook_deliveries (
    webhook_id TEXT NOT NULL,
    id TEXT NOT NULL,
    -- The body, byte for byte.
    event TEXT NOT NULL,
    -- 'pending', 'succeeded' or 'failed'.
    status TEXT NOT NULL DEFAULT 'pending',
    -- The fencing token: how often it has been taken to be sent.
    claims BIGINT NOT NULL DEFAULT 0,
    attempts TEXT NOT NULL DEFAULT '[]',
    -- Null unless it is pending. While it is being sent, this is when its sender is given up.
    due_at BIGINT,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (webhook_id, id)
);
CREATE INDEX pending_deliveries ON webhook_deliveries (webhook_id, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_to_prune ON webhook_deliveries (created_at);
