-- Each `entry` is JSON.
CREATE TABLE memory (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    entry TEXT NOT NULL
) STRICT;

CREATE TABLE cluster (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    entry TEXT NOT NULL
) STRICT;

CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    target TEXT NOT NULL,
    state TEXT NOT NULL,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    entry TEXT NOT NULL
) STRICT;

CREATE INDEX audit_by_target ON audit (target);
CREATE UNIQUE INDEX one_action_a_target ON audit (target) WHERE state = 'running';

CREATE TABLE saved_volumes (
    id INTEGER PRIMARY KEY,
    volume TEXT NOT NULL,
    entry TEXT NOT NULL
) STRICT;

CREATE INDEX saved_volumes_by_volume ON saved_volumes (volume);
