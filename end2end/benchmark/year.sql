-- Makes a year of a database whose audit log has one entry. `wanted` has the number of entries, and of days.
CREATE TEMP TABLE numbers AS WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 100000) SELECT n FROM up;

INSERT INTO audit (id, target, state, entry)
SELECT 'copy' || (n + known), target || n % 5000, state, json_set(entry,
    '$.id', 'copy' || (n + known),
    '$.started_at', strftime('%Y-%m-%dT%H:%M:%fZ', 'now', (-300 * (n + known)) || ' seconds'))
FROM (SELECT target, state, entry FROM audit WHERE rowid = 1), (SELECT count(*) AS known FROM audit), wanted, numbers
WHERE n + known <= entries;

-- Each day a restart, and ten outages of the plugin. Each volume is down once a month.
CREATE TEMP TABLE past AS
SELECT 'watched' AS key, NULL AS object, json_object('kind', 'watched') AS entry, n * 86400 AS age, 86340 AS length
FROM numbers, wanted WHERE n <= days
UNION ALL
SELECT iif(n % 2, 'healthy', 'down') || ' /plugins/disk', '/plugins/disk',
    json_set(entry, '$.health', iif(n % 2, 'healthy', 'down')), n * 4320 + 600, 4320
FROM numbers, wanted, (SELECT entry FROM spans WHERE key = 'healthy /plugins/disk' LIMIT 1) WHERE n <= days * 20
UNION ALL
SELECT replace(key, 'healthy', 'down'), substr(key, 9), json_set(entry, '$.health', 'down'), n * 30 * 86400, 600
FROM numbers, wanted, spans WHERE n <= days / 30 AND key LIKE 'healthy /volumes/%';

INSERT INTO spans (key, since, until, entry)
SELECT key, (unixepoch() - age) * 1000, (unixepoch() - age + length) * 1000, json_set(entry,
    '$.since', strftime('%Y-%m-%dT%H:%M:%SZ', 'now', -age || ' seconds'),
    '$.until', strftime('%Y-%m-%dT%H:%M:%SZ', 'now', (length - age) || ' seconds'))
FROM past ORDER BY age DESC;

INSERT OR IGNORE INTO timelines SELECT object, id FROM (SELECT DISTINCT key, object FROM past) JOIN spans USING (key) WHERE object NOT NULL;
