-- Seeds are a cache. Their blobs are listed apart from all others, so that no client can fetch one
-- and no backup holds one.
CREATE TABLE seed_blobs (
    digest        TEXT PRIMARY KEY,
    size          BIGINT NOT NULL,
    object        TEXT NOT NULL,
    -- When it was uploaded. Null once a seed has been published with it.
    pending_since BIGINT
);

CREATE TABLE seeds (
    -- The digest of its manifest.
    id           TEXT PRIMARY KEY,
    project      TEXT NOT NULL,
    build_key    TEXT NOT NULL,
    command      TEXT NOT NULL,
    source       TEXT NOT NULL,
    head         TEXT,
    -- The digests of its manifest and packs.
    blobs        TEXT NOT NULL,
    build_ms     BIGINT NOT NULL,
    published_at BIGINT NOT NULL,
    used_at      BIGINT NOT NULL
);
CREATE INDEX seeds_by_key ON seeds (project, build_key);

-- A request to one worker to list or drop its workspaces. The coordinator that has the worker's
-- connection sends it, and the row lasts while the coordinator that made it waits for the answer.
CREATE TABLE workspace_calls (
    id      BIGINT PRIMARY KEY,
    -- The calls that were made together.
    batch   BIGINT NOT NULL,
    worker  TEXT NOT NULL,
    link    TEXT NOT NULL,
    action  TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    sent_at BIGINT,
    answer  TEXT
);
