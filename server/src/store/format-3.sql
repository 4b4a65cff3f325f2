-- The allocations that an operator has vouched for as stopped, and when they last did.
CREATE TABLE vouched (
    allocation TEXT PRIMARY KEY,
    at TEXT NOT NULL
) STRICT;

-- Earlier formats have them only as the links of an acknowledgement.
INSERT OR REPLACE INTO vouched
SELECT link.value ->> 'id', entry ->> 'started_at'
FROM audit, json_each(entry, '$.acknowledgements') AS note, json_each(note.value, '$.links') AS link
WHERE state != 'refused' AND note.value ->> 'code' = 'holder-has-stopped' AND link.value ->> 'kind' = 'allocation'
ORDER BY audit.rowid;

ALTER TABLE audit DROP COLUMN cancel_requested;
ALTER TABLE audit ADD COLUMN cancelled_by TEXT;

-- Earlier formats counted an interrupted action as dealt with once another followed it.
UPDATE audit AS it SET entry = json_set(entry, '$.closed', json_object(
    'at', entry ->> 'finished_at', 'by', NULL, 'text', 'Another action on its target followed it.'
))
WHERE state = 'interrupted' AND EXISTS (
    SELECT 1 FROM audit WHERE target = it.target AND rowid > it.rowid AND entry ->> 'action' NOT LIKE '%mute-finding'
);

-- The latest that is known of each host, gauge and volume. An entry replaces the one before it.
CREATE TABLE latest (
    topic TEXT NOT NULL,
    key TEXT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (topic, key)
) STRICT;

-- The audit log grows for ever, so what lists and metrics ask of it is indexed and counted ahead.
ALTER TABLE audit ADD COLUMN started_at TEXT AS (rtrim(entry ->> 'started_at', 'Z'));
ALTER TABLE audit ADD COLUMN class TEXT AS (
    json_array(entry ->> '$.target.kind', entry ->> '$.target.namespace', entry ->> 'action', state)
);
CREATE INDEX audit_by_time ON audit (started_at, class);
CREATE INDEX audit_unfinished ON audit (state) WHERE state = 'running' OR state = 'interrupted' AND entry ->> 'closed' IS NULL;

CREATE TABLE audit_tallies (
    class TEXT PRIMARY KEY,
    entries INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO audit_tallies SELECT class, count(*) FROM audit GROUP BY class;
CREATE TRIGGER tally_insert AFTER INSERT ON audit BEGIN
    INSERT INTO audit_tallies VALUES (new.class, 1) ON CONFLICT DO UPDATE SET entries = entries + 1;
END;
CREATE TRIGGER tally_update AFTER UPDATE OF state, entry ON audit BEGIN
    UPDATE audit_tallies SET entries = entries - 1 WHERE class = old.class;
    INSERT INTO audit_tallies VALUES (new.class, 1) ON CONFLICT DO UPDATE SET entries = entries + 1;
END;
CREATE TRIGGER tally_delete AFTER DELETE ON audit BEGIN
    UPDATE audit_tallies SET entries = entries - 1 WHERE class = old.class;
END;

-- The status page reads a month of these, and needs none of their entries.
CREATE INDEX spans_of_strips ON spans (key, since, until) WHERE key = 'watched' OR instr(key, ' /plugins/');

-- `brief` is as a list has it. Incidents are never removed.
CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    finding TEXT NOT NULL,
    brief TEXT NOT NULL,
    entry TEXT NOT NULL
) STRICT;

CREATE INDEX incidents_by_finding ON incidents (finding, id);

CREATE TABLE incident_notes (
    incident TEXT NOT NULL,
    entry TEXT NOT NULL
) STRICT;

CREATE INDEX incident_notes_by_incident ON incident_notes (incident);

-- The digests of the sign-ins that were ended before their time, which is in seconds since 1970.
CREATE TABLE signed_out (
    session TEXT PRIMARY KEY,
    until INTEGER NOT NULL
) STRICT;
