-- An entry commits with what it records, and is never changed or deleted.
CREATE TABLE audit (
    seq     BIGSERIAL PRIMARY KEY,
    done_at BIGINT NOT NULL,
    actor   TEXT,
    action  TEXT NOT NULL,
    target  TEXT NOT NULL,
    detail  TEXT NOT NULL
);
CREATE INDEX audit_by_target ON audit (target, seq);

-- A reusable invite names a pool, and each worker that joins with it is a subject of its own.
ALTER TABLE invites ADD COLUMN pool TEXT;
ALTER TABLE credentials ADD COLUMN pool TEXT;
CREATE INDEX credentials_by_pool ON credentials (pool) WHERE pool IS NOT NULL;

ALTER TABLE outbox ADD COLUMN published_at BIGINT;
