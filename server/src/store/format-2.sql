-- Times are milliseconds since 1970. `until` is NULL while the span holds.
CREATE TABLE spans (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER,
    entry TEXT NOT NULL,
    UNIQUE (key, since)
) STRICT;

CREATE INDEX spans_by_end ON spans (until);

-- The timelines on which a span stands.
CREATE TABLE timelines (
    object TEXT NOT NULL,
    span INTEGER NOT NULL REFERENCES spans ON DELETE CASCADE,
    PRIMARY KEY (object, span)
) STRICT, WITHOUT ROWID;

CREATE INDEX timelines_by_span ON timelines (span);

CREATE INDEX audit_by_state ON audit (state);

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    entry TEXT NOT NULL
) STRICT;
