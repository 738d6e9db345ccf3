-- These tables are caches. Without a row, a suite merely runs, or runs in another order.

-- How each suite's latest run went.
CREATE TABLE suite_timings (
    project     TEXT NOT NULL,
    suite       TEXT NOT NULL,
    -- Of its latest run with no filter.
    duration_ms BIGINT,
    failed      BIGINT NOT NULL,
    at          BIGINT NOT NULL,
    PRIMARY KEY (project, suite)
);

-- The latest passes of each suite during which all that it read was observed.
CREATE TABLE suite_passes (
    seq      BIGSERIAL PRIMARY KEY,
    project  TEXT NOT NULL,
    suite    TEXT NOT NULL,
    request  TEXT NOT NULL,
    receipt  TEXT NOT NULL,
    read_set TEXT NOT NULL,
    pass     TEXT NOT NULL
);
CREATE INDEX passes_by_suite ON suite_passes (project, suite, seq);
CREATE INDEX passes_by_read_set ON suite_passes (project, read_set);
CREATE INDEX passes_by_request ON suite_passes (request);

-- The paths that those passes used. Most suites of a project share one row.
CREATE TABLE suite_read_sets (
    project TEXT NOT NULL,
    digest  TEXT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (project, digest)
);
