-- Each key that something may be sealed under. A gateway starts only if it has them all.
CREATE TABLE master_keys (
    fingerprint TEXT PRIMARY KEY,
    -- Lets a rotation see that a key was used behind its back.
    uses BIGINT NOT NULL
);

-- While a backup runs, the trash is not emptied.
CREATE TABLE backups (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- Has a row from when a restore commits its data until it has stopped the unfinished tasks from running again.
CREATE TABLE restores (
    started_at BIGINT NOT NULL
);
