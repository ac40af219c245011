-- A terminal is a task that is no turn: it makes its session busy, and leaves the session's status alone.
ALTER TABLE tasks ADD COLUMN is_terminal BIGINT NOT NULL DEFAULT 0;

-- Frames on their way between the gateway of a terminal's client and that of its runner. Reading a row deletes it.
CREATE TABLE terminal_mail (
    mailbox TEXT PRIMARY KEY,
    -- Under a key that is stored nowhere.
    frames TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
