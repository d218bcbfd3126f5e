-- Times are milliseconds since 1970, by the database's clock.
CREATE TABLE hookward_inbox (
    number      INTEGER PRIMARY KEY,
    key         BLOB UNIQUE,
    endpoint    TEXT NOT NULL,
    state       TEXT NOT NULL DEFAULT 'pending',
    attempts    INTEGER NOT NULL DEFAULT 0,
    token       INTEGER,
    lease_end   INTEGER,
    due_at      INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    last_error  TEXT,
    provider    TEXT NOT NULL,
    tenant      TEXT,
    id          TEXT,
    event_type  TEXT,
    secret_name TEXT NOT NULL,
    data_path   TEXT NOT NULL,
    headers     TEXT NOT NULL,
    body        BLOB NOT NULL
) STRICT;
CREATE INDEX hookward_inbox_due ON hookward_inbox (state, endpoint, due_at);

-- No number is used twice. AUTOINCREMENT would see to that by writing one more page in each commit.
CREATE TABLE hookward_deleted (highest INTEGER NOT NULL) STRICT;
INSERT INTO hookward_deleted VALUES (0);
CREATE TRIGGER hookward_retire_number AFTER DELETE ON hookward_inbox
BEGIN UPDATE hookward_deleted SET highest = max(highest, old.number); END;
CREATE TRIGGER hookward_renumber AFTER INSERT ON hookward_inbox
WHEN new.number <= (SELECT highest FROM hookward_deleted)
BEGIN
    UPDATE hookward_inbox SET number = (SELECT highest + 1 FROM hookward_deleted)
    WHERE number = new.number;
END;

CREATE TABLE hookward_dedupe (
    key        BLOB PRIMARY KEY,
    token      INTEGER,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX hookward_dedupe_expiry ON hookward_dedupe (expires_at);

CREATE TABLE hookward_schema (version INTEGER PRIMARY KEY) STRICT;
INSERT INTO hookward_schema VALUES (1);
