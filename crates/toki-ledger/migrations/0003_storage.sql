-- What is stored, and what retention needs to know of it.

-- Every blob. Its bytes are in an object or, for a pack that came inside its request, here.
CREATE TABLE blobs (
    digest      TEXT PRIMARY KEY,
    size        BIGINT NOT NULL,
    object      TEXT,
    uploaded_at BIGINT NOT NULL,
    -- How many of its uploads no request, log or receipt has come to refer to yet.
    unclaimed   BIGINT NOT NULL,
    -- When a receipt last named it. Null if none has, or once it has expired as an artefact.
    artifact_at BIGINT,
    -- Changes whenever anything takes up the blob, which spoils a deletion that was being prepared.
    stamp       BIGINT NOT NULL,
    bytes       BYTEA
);
CREATE INDEX artifacts_by_age ON blobs (artifact_at, digest) WHERE artifact_at IS NOT NULL;

-- Only so that whoever asks for one is told why it is gone.
CREATE TABLE expired_artifacts (
    digest     TEXT PRIMARY KEY,
    expired_at BIGINT NOT NULL
);

-- Their blobs are not listed above, so clients send these sources again.
DELETE FROM packs;
ALTER TABLE packs ADD COLUMN used_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX packs_by_use ON packs (used_at, seq);

ALTER TABLE attempts ADD COLUMN log_expired_at BIGINT;
CREATE INDEX logs_by_age ON attempts (ended_at, id)
    WHERE ended_at IS NOT NULL AND log_expired_at IS NULL;
CREATE INDEX segments_by_blob ON log_segments (digest) WHERE digest IS NOT NULL;

CREATE INDEX entries_by_request ON outbox (request);
