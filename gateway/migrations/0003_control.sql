-- The session's checkpoint when the task was accepted, and the one that the task made, if it made one.
ALTER TABLE tasks ADD COLUMN checkpoint_before BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN checkpoint_after BIGINT;
