-- Times are milliseconds since the Unix epoch, on the ledger's clock.

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- Tokens and invites are stored as digests.
CREATE TABLE credentials (
    token      TEXT PRIMARY KEY,
    subject    TEXT NOT NULL,
    role       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE INDEX credentials_by_subject ON credentials (subject);

CREATE TABLE invites (
    secret     TEXT PRIMARY KEY,
    subject    TEXT NOT NULL,
    role       TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    -- The credential that it was traded for.
    token      TEXT
);

CREATE TABLE sessions (
    worker   TEXT PRIMARY KEY,
    subject  TEXT NOT NULL,
    holder   TEXT NOT NULL,
    seat     TEXT NOT NULL,
    link     TEXT NOT NULL,
    profile  TEXT NOT NULL,
    -- The profile's digest.
    kind     TEXT NOT NULL,
    presence TEXT NOT NULL,
    seen_at  BIGINT NOT NULL,
    deadline BIGINT NOT NULL
);
CREATE INDEX sessions_by_kind ON sessions (kind);
CREATE INDEX sessions_by_subject ON sessions (subject);

-- The workspaces that a machine keeps of a project. This and the costs only steer placement.
CREATE TABLE workspaces (
    project TEXT NOT NULL,
    subject TEXT NOT NULL,
    kept    TEXT NOT NULL,
    PRIMARY KEY (project, subject)
);
CREATE INDEX workspaces_by_subject ON workspaces (subject);

CREATE TABLE project_costs (
    project TEXT PRIMARY KEY,
    costs   TEXT NOT NULL
);

-- The machines that take no work until they are resumed. A row outlives their sessions.
CREATE TABLE drains (
    subject TEXT PRIMARY KEY,
    since   BIGINT NOT NULL
);

CREATE TABLE packs (
    seq      BIGSERIAL PRIMARY KEY,
    project  TEXT NOT NULL,
    objects  TEXT NOT NULL,
    source   TEXT NOT NULL,
    head     TEXT,
    checkout TEXT,
    -- Every blob that the source needs, oldest first.
    chain    TEXT NOT NULL,
    -- The source at the start of the chain.
    root     TEXT NOT NULL,
    UNIQUE (project, objects)
);
CREATE INDEX packs_by_checkout ON packs (project, checkout, seq);
CREATE INDEX packs_by_head ON packs (project, head, seq);
CREATE INDEX packs_by_age ON packs (project, seq);

-- All that one subject has queued with the same needs. A row lasts while it has any.
CREATE TABLE shares (
    share   TEXT PRIMARY KEY,
    subject TEXT NOT NULL,
    queued  BIGINT NOT NULL,
    turn    BIGINT NOT NULL,
    served  BIGINT NOT NULL,
    lap     BIGINT NOT NULL,
    needs   TEXT NOT NULL
);

CREATE TABLE requests (
    seq            BIGSERIAL PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,
    subject        TEXT NOT NULL,
    idempotency    TEXT NOT NULL,
    digest         TEXT NOT NULL,
    checkout       TEXT,
    origin         TEXT NOT NULL,
    chain          TEXT NOT NULL,
    submitted_at   BIGINT NOT NULL,
    needs          TEXT NOT NULL,
    queued_at      BIGINT NOT NULL,
    -- Where it stands while it is queued.
    share          TEXT,
    lap            BIGINT NOT NULL,
    -- When its latest attempt was expected to end.
    due_at         BIGINT,
    attended_until BIGINT,
    state          TEXT NOT NULL,
    problem        TEXT,
    epoch          BIGINT NOT NULL DEFAULT 0,
    queue_deadline BIGINT NOT NULL,
    false_starts   BIGINT NOT NULL DEFAULT 0,
    retries        BIGINT NOT NULL DEFAULT 0,
    attempt        TEXT,
    -- One set of columns: a request cannot have two live leases.
    lease          TEXT,
    lease_epoch    BIGINT,
    lease_holder   TEXT,
    lease_deadline BIGINT,
    lease_worker   TEXT,
    result         TEXT,
    body           TEXT NOT NULL,
    UNIQUE (subject, idempotency)
);
CREATE UNIQUE INDEX one_lease_per_worker ON requests (lease_worker) WHERE lease_worker IS NOT NULL;
CREATE INDEX stopping_requests ON requests (state, lease_worker) WHERE state = 'cancelled' AND lease_worker IS NOT NULL;
CREATE INDEX queue_in_order ON requests (share, lap, seq) WHERE state = 'queued';
CREATE INDEX queue_by_checkout ON requests (share, coalesce(checkout, ''), lap) WHERE state = 'queued';
CREATE INDEX queue_by_deadline ON requests (queue_deadline) WHERE state = 'queued';
CREATE INDEX attended_requests ON requests (attended_until) WHERE attended_until IS NOT NULL;
-- For listings. One index on all states would lure SQLite away from those of the queue.
CREATE INDEX completed_requests ON requests (seq) WHERE state = 'completed';
CREATE INDEX other_requests ON requests (state, seq) WHERE state <> 'completed';
CREATE INDEX requests_by_checkout ON requests (checkout, seq);

CREATE TABLE attempts (
    id            TEXT PRIMARY KEY,
    request       TEXT NOT NULL REFERENCES requests (id),
    worker        TEXT NOT NULL,
    lease         TEXT NOT NULL,
    epoch         BIGINT NOT NULL,
    state         TEXT NOT NULL,
    dispatched_at BIGINT NOT NULL,
    began_at      BIGINT,
    ended_at      BIGINT,
    log_length    BIGINT NOT NULL DEFAULT 0,
    UNIQUE (request, epoch)
);

-- Segments may overlap, since the same offset always holds the same byte.
CREATE TABLE log_segments (
    attempt      TEXT NOT NULL REFERENCES attempts (id),
    start_offset BIGINT NOT NULL,
    end_offset   BIGINT NOT NULL,
    digest       TEXT,
    bytes        BYTEA,
    PRIMARY KEY (attempt, end_offset)
);

-- A request exports at most one payload, and its bytes never change.
CREATE TABLE payloads (
    request TEXT PRIMARY KEY REFERENCES requests (id),
    kind    TEXT NOT NULL,
    receipt TEXT UNIQUE,
    bytes   BYTEA NOT NULL
);

-- Each entry has its own state: sequence order is not commit order, so a cursor would skip rows.
CREATE TABLE outbox (
    seq             BIGSERIAL PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    request         TEXT NOT NULL REFERENCES payloads (request),
    acknowledged_at BIGINT
);
CREATE INDEX pending_entries ON outbox (seq) WHERE acknowledged_at IS NULL;
