-- The maintenance that a drain has begun, until a dashboard takes it into its memory.
CREATE TABLE announced_drains (
    id TEXT PRIMARY KEY,
    entry TEXT NOT NULL
) STRICT;
