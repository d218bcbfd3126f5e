-- Order keys, turns between tenants, and records apart from their progress, so that handling a
-- delivery never rewrites its body. A claim fills in `lane` and `size` when a `pending` row falls due.

-- What arrived. A row is written once, and again only if it is erased.
CREATE TABLE hookward_records (
    number      INTEGER PRIMARY KEY AUTOINCREMENT,
    key         BLOB,
    provider    TEXT NOT NULL,
    tenant      TEXT,
    id          TEXT,
    event_type  TEXT,
    secret_name TEXT NOT NULL,
    data_path   TEXT NOT NULL,
    headers     TEXT NOT NULL,
    order_key   TEXT,
    event_at    INTEGER,
    body        BLOB NOT NULL
) STRICT;
INSERT INTO sqlite_sequence SELECT 'hookward_records', highest FROM hookward_deleted;
INSERT INTO hookward_records (number, key, provider, tenant, id, event_type, secret_name, data_path, headers, body)
SELECT number, key, provider, tenant, id, event_type, secret_name, data_path, headers, body FROM hookward_inbox;

CREATE TABLE hookward_moving AS
SELECT number, endpoint, state, attempts, token, lease_end, due_at, received_at, last_error FROM hookward_inbox;
DROP TABLE hookward_inbox;
DROP TABLE hookward_deleted;

-- Where each record stands. Times are milliseconds since 1970; `order_at` is microseconds.
CREATE TABLE hookward_inbox (
    number      INTEGER PRIMARY KEY,
    endpoint    TEXT NOT NULL,
    state       TEXT NOT NULL DEFAULT 'pending',
    attempts    INTEGER NOT NULL DEFAULT 0,
    token       INTEGER,
    lease_end   INTEGER,
    due_at      INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    size        INTEGER NOT NULL DEFAULT 0,
    order_at    INTEGER,
    lost_leases INTEGER NOT NULL DEFAULT 0,
    postponed   INTEGER NOT NULL DEFAULT 0,
    started     INTEGER NOT NULL DEFAULT 0,
    handled     INTEGER NOT NULL DEFAULT 0,
    erased      INTEGER NOT NULL DEFAULT 0,
    lane        TEXT NOT NULL DEFAULT '',
    order_key   TEXT,
    last_error  TEXT
) STRICT;
INSERT INTO hookward_inbox (number, endpoint, state, attempts, token, lease_end, due_at, received_at, last_error)
SELECT * FROM hookward_moving;
DROP TABLE hookward_moving;

-- A key always comes with the same id, so one index both drops repeats and finds an id.
CREATE UNIQUE INDEX hookward_records_key ON hookward_records (id, key);
-- A search reads this in place of rows that hold bodies. It grows only at its end.
CREATE INDEX hookward_records_search ON hookward_records (number, provider, tenant, event_type);
CREATE INDEX hookward_inbox_pending ON hookward_inbox (endpoint, due_at)
    WHERE state = 'pending' AND token IS NULL;
CREATE INDEX hookward_inbox_ready ON hookward_inbox (endpoint, lane, started, due_at) WHERE state = 'ready';
CREATE INDEX hookward_inbox_blocked ON hookward_inbox (endpoint, lane, order_key) WHERE state = 'blocked';
CREATE INDEX hookward_inbox_running ON hookward_inbox (endpoint, lane) WHERE token IS NOT NULL;
CREATE INDEX hookward_inbox_done ON hookward_inbox (endpoint, erased, due_at, received_at) WHERE state = 'done';
CREATE INDEX hookward_inbox_dead ON hookward_inbox (endpoint, due_at) WHERE state = 'dead';
CREATE INDEX hookward_inbox_key ON hookward_inbox (endpoint, lane, order_key, started DESC, order_at)
    WHERE order_key IS NOT NULL AND state NOT IN ('done', 'dead');
CREATE INDEX hookward_inbox_key_done ON hookward_inbox (endpoint, lane, order_key, order_at)
    WHERE order_key IS NOT NULL AND state = 'done';

-- Each delivery's latest failed attempts.
CREATE TABLE hookward_failures (
    serial    INTEGER PRIMARY KEY,
    number    INTEGER NOT NULL,
    endpoint  TEXT NOT NULL,
    failed_at INTEGER NOT NULL,
    error     TEXT NOT NULL
) STRICT;
CREATE INDEX hookward_failures_number ON hookward_failures (number);
CREATE INDEX hookward_failures_time ON hookward_failures (failed_at, endpoint);

-- An empty name stands for all.
CREATE TABLE hookward_pauses (
    endpoint TEXT NOT NULL,
    tenant   TEXT NOT NULL,
    PRIMARY KEY (endpoint, tenant),
    CHECK (endpoint <> '' OR tenant <> '')
) STRICT, WITHOUT ROWID;

-- A record left behind would turn its repeats away.
CREATE TRIGGER hookward_delete AFTER DELETE ON hookward_inbox
BEGIN
    DELETE FROM hookward_records WHERE number = old.number;
    DELETE FROM hookward_failures WHERE number = old.number;
END;

CREATE TABLE hookward_leases (token INTEGER PRIMARY KEY, lease_end INTEGER NOT NULL) STRICT;

INSERT INTO hookward_schema VALUES (2);
