-- Test history. Results are keyed by run first and packed, so that adding a run appends a few
-- pages. Keyed by test first, it would dirty a page for every test.

-- The receipts whose results are not in history yet.
CREATE TABLE history_backlog (
    seq     BIGSERIAL PRIMARY KEY,
    request TEXT NOT NULL UNIQUE,
    -- Why the receipt cannot be read, which sets it aside.
    problem TEXT
);
INSERT INTO history_backlog (request) SELECT request FROM payloads WHERE receipt IS NOT NULL;

-- A row to lock, so that two runs are never published unseen by each other.
CREATE TABLE history_projects (
    project TEXT PRIMARY KEY
);

CREATE TABLE history_tests (
    project TEXT NOT NULL,
    test    BIGINT NOT NULL,
    suite   TEXT NOT NULL,
    name    TEXT NOT NULL,
    -- No run of it is later. It moves a week at a time, so that most runs write nothing here.
    seen_by BIGINT NOT NULL,
    PRIMARY KEY (project, test)
);
CREATE INDEX tests_by_age ON history_tests (seen_by);
CREATE INDEX whole_suites ON history_tests (project, test, suite) WHERE name IN ('(file)', '(suite)');

CREATE TABLE history_runs (
    run         BIGSERIAL PRIMARY KEY,
    -- Of the receipt or the report, which goes in once. Null while the run is being deleted.
    fingerprint TEXT UNIQUE,
    project     TEXT NOT NULL,
    at          BIGINT NOT NULL,
    -- These two are empty if unknown.
    platform    TEXT NOT NULL,
    branch      TEXT NOT NULL,
    conditions  TEXT,
    -- 'staged' until all its pages are there, then 'kept', and at last 'dropped'.
    state       TEXT NOT NULL,
    results     BIGINT NOT NULL,
    -- How many tests passed or failed, and a digest of which. Most runs share it with others.
    ran         BIGINT NOT NULL,
    roster      TEXT NOT NULL,
    about       TEXT NOT NULL
);
CREATE INDEX runs_by_project ON history_runs (project, at, run) WHERE state = 'kept';
CREATE INDEX runs_by_conditions ON history_runs (conditions, project) WHERE state = 'kept';
CREATE INDEX runs_by_age ON history_runs (at);

-- A run's results in the order of their tests, of which each page names its last.
CREATE TABLE history_pages (
    run       BIGINT NOT NULL REFERENCES history_runs (run),
    last_test BIGINT NOT NULL,
    bytes     BYTEA NOT NULL,
    PRIMARY KEY (run, last_test)
);

-- The failures of each run that has any, with what runs under the same conditions said of them.
-- It follows from the pages.
CREATE TABLE history_setbacks (
    run   BIGINT PRIMARY KEY REFERENCES history_runs (run),
    bytes BYTEA NOT NULL
);
