-- Order keys, turns between tenants, and leases that are renewed without touching a delivery's row.
-- No row is rewritten: a claim fills in `lane` and `size` when a `pending` row falls due.

ALTER TABLE hookward_records ADD order_key text, ADD event_at bigint;
ALTER TABLE hookward_inbox
    ADD size        bigint NOT NULL DEFAULT 0,
    ADD order_at    bigint,
    ADD lost_leases bigint NOT NULL DEFAULT 0,
    ADD postponed   bigint NOT NULL DEFAULT 0,
    ADD started     boolean NOT NULL DEFAULT false,
    ADD handled     boolean NOT NULL DEFAULT false,
    ADD lane        text COLLATE "C" NOT NULL DEFAULT '',
    ADD order_key   text COLLATE "C";

-- Each statement matches the condition of one index only, so that its plan needs no statistics.
DROP INDEX hookward_inbox_due;
CREATE INDEX hookward_inbox_pending ON hookward_inbox (endpoint, due_at)
    WHERE state = 'pending' AND token IS NULL;
CREATE INDEX hookward_inbox_ready ON hookward_inbox (endpoint, lane, started, due_at, number)
    WHERE state = 'ready';
CREATE INDEX hookward_inbox_blocked ON hookward_inbox (endpoint, lane, order_key)
    WHERE state = 'blocked';
CREATE INDEX hookward_inbox_running ON hookward_inbox (endpoint, lane) WHERE token IS NOT NULL;
CREATE INDEX hookward_inbox_done ON hookward_inbox (endpoint, due_at) WHERE state = 'done';
CREATE INDEX hookward_inbox_dead ON hookward_inbox (endpoint, due_at) WHERE state = 'dead';
CREATE INDEX hookward_inbox_key ON hookward_inbox (endpoint, lane, order_key, started DESC, order_at, number)
    WHERE order_key IS NOT NULL AND state NOT IN ('done', 'dead');
CREATE INDEX hookward_inbox_key_done ON hookward_inbox (endpoint, lane, order_key, order_at, number)
    WHERE order_key IS NOT NULL AND state = 'done';

CREATE TABLE hookward_leases (token bigint PRIMARY KEY, lease_end bigint NOT NULL);

-- Steps of several statements are functions, so that the server never waits for a client while
-- it holds their locks. A client that freezes then holds up nobody.

CREATE OR REPLACE FUNCTION hookward_now() RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT floor(date_part('epoch', statement_timestamp()) * 1000)::bigint
$$;

-- Held while a key's head or a tenant's count is read and acted on. The number is "hook" in ASCII.
CREATE OR REPLACE FUNCTION hookward_lock(_endpoint text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(1752133483, hashtext(_endpoint))
$$;

-- `ClaimParams`, in the `hookward` crate, describes what this does.
CREATE OR REPLACE FUNCTION hookward_claim(
    _endpoint text, _token bigint, _lease bigint, _limit bigint, _examine bigint, _max_bytes bigint,
    _tenant_limit bigint, _from_lane text, _retries_first boolean,
    OUT taken bigint[], OUT blocked bigint[], OUT has_more boolean, OUT next_lane text
) LANGUAGE plpgsql AS $$
DECLARE
    lanes text[];
    rooms bigint[];
    share bigint;
    promoted bigint;
    candidate record;
    bytes bigint := 0;
    last_served bigint := 0;
    is_locked boolean := _tenant_limit IS NOT NULL;
BEGIN
    UPDATE hookward_inbox AS delivery SET state = 'ready', (lane, size) = (
        SELECT left(coalesce(max(tenant), ''), 200), coalesce(max(octet_length(body)), 0)
        FROM hookward_records WHERE number = delivery.number)
    WHERE number = ANY (ARRAY(
        SELECT number FROM hookward_inbox
        WHERE state = 'pending' AND token IS NULL AND endpoint = _endpoint AND due_at <= hookward_now()
        ORDER BY due_at LIMIT 256 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS promoted = ROW_COUNT;
    has_more := promoted = 256;

    IF is_locked THEN
        PERFORM hookward_lock(_endpoint);
    END IF;
    WITH RECURSIVE walk (lane) AS (
        (SELECT lane FROM hookward_inbox
         WHERE state = 'ready' AND endpoint = _endpoint AND lane >= coalesce(_from_lane, '')
         ORDER BY lane LIMIT 1)
        UNION ALL
        SELECT (SELECT lane FROM hookward_inbox
                WHERE state = 'ready' AND endpoint = _endpoint AND lane > walk.lane
                ORDER BY lane LIMIT 1)
        FROM walk WHERE walk.lane IS NOT NULL
    )
    SELECT array_agg(lane), array_agg(room) INTO lanes, rooms FROM (
        SELECT lane, room FROM walk, LATERAL (
            SELECT coalesce(_tenant_limit - count(*), _limit) AS room FROM hookward_inbox
            WHERE _tenant_limit IS NOT NULL
                AND token IS NOT NULL AND endpoint = _endpoint AND lane = walk.lane) AS running
        WHERE lane IS NOT NULL AND room > 0 LIMIT _limit + 1) AS found;

    taken := '{}';
    blocked := '{}';
    IF lanes IS NULL THEN
        RETURN;
    END IF;
    share := greatest(1, _examine / CASE WHEN _from_lane IS NULL THEN least(cardinality(lanes), _limit) ELSE _limit END);
    FOR candidate IN
        SELECT drawn.*, walked.lane, walked.place
        FROM unnest(lanes[1:_limit]) WITH ORDINALITY AS walked (lane, place),
            (VALUES (false), (true)) AS kind (is_retry),
            LATERAL (
                SELECT *, row_number() OVER () AS rank FROM (
                    SELECT number, size, order_key FROM hookward_inbox
                    WHERE state = 'ready' AND endpoint = _endpoint AND lane = walked.lane AND started = is_retry
                    ORDER BY due_at, number LIMIT share FOR UPDATE SKIP LOCKED) AS locked) AS drawn
        ORDER BY rank, place, is_retry <> _retries_first
    LOOP
        IF candidate.order_key IS NOT NULL THEN
            IF NOT is_locked THEN
                PERFORM hookward_lock(_endpoint);
                is_locked := true;
            END IF;
            IF candidate.number <> (
                SELECT number FROM hookward_inbox
                WHERE endpoint = _endpoint AND lane = candidate.lane AND order_key = candidate.order_key
                    AND state NOT IN ('done', 'dead')
                ORDER BY started DESC, order_at, number LIMIT 1)
            THEN
                blocked := blocked || candidate.number;
                CONTINUE;
            END IF;
        END IF;
        IF cardinality(taken) >= _limit OR bytes >= _max_bytes THEN
            IF next_lane IS NULL AND candidate.rank = 1 AND candidate.place > last_served THEN
                next_lane := candidate.lane;
            END IF;
        ELSIF rooms[candidate.place] > 0 THEN
            taken := taken || candidate.number;
            bytes := bytes + candidate.size;
            rooms[candidate.place] := rooms[candidate.place] - 1;
            last_served := candidate.place;
        END IF;
    END LOOP;
    next_lane := coalesce(next_lane, lanes[_limit + 1]);

    IF blocked <> '{}' THEN
        UPDATE hookward_inbox SET state = 'blocked' WHERE number = ANY (blocked);
    END IF;
    UPDATE hookward_inbox
    SET state = 'running', token = _token, lease_end = (SELECT hookward_now() + _lease), started = true
    WHERE number = ANY (taken);
END $$;

-- Makes each key's head ready, if a claim set it aside.
CREATE OR REPLACE FUNCTION hookward_unblock(_endpoint text, _lanes text[], _order_keys text[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    PERFORM hookward_lock(_endpoint);
    UPDATE hookward_inbox SET state = 'ready' WHERE number = ANY (ARRAY(
        SELECT number FROM hookward_inbox WHERE number = ANY (ARRAY(
            SELECT head.number FROM unnest(_lanes, _order_keys) AS freed (lane, order_key), LATERAL (
                SELECT number, state FROM hookward_inbox
                WHERE endpoint = _endpoint AND lane = freed.lane AND order_key = freed.order_key
                    AND state NOT IN ('done', 'dead')
                ORDER BY started DESC, order_at, number LIMIT 1) AS head
            WHERE head.state = 'blocked'))
        FOR UPDATE SKIP LOCKED));
END $$;

-- Runs in a handler's transaction, under the user's settings. It changes no indexed column, so it
-- conflicts with no other handler at any isolation level. Unlike `=`, the test of the token
-- matches no index's condition.
CREATE OR REPLACE FUNCTION hookward_mark_handled(_token bigint, _numbers bigint[])
RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET lock_timeout = '2s' AS $$
DECLARE
    marked bigint;
BEGIN
    UPDATE hookward_inbox SET handled = true
    WHERE number = ANY (_numbers) AND token IS NOT DISTINCT FROM _token AND NOT handled;
    GET DIAGNOSTICS marked = ROW_COUNT;
    IF marked <> cardinality(_numbers) THEN
        RAISE 'the lease was lost' USING ERRCODE = 'HW001';
    END IF;
END $$;

INSERT INTO hookward_schema VALUES (2);
