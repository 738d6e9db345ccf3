-- How each of a run's suites ran, and whether all its tests are listed. Null for an older run.
ALTER TABLE history_runs ADD COLUMN suites BYTEA;

-- The tests whose failures up to a time no longer mark them as flaky or failing.
CREATE TABLE history_dismissals (
    project TEXT NOT NULL,
    test    BIGINT NOT NULL,
    at      BIGINT NOT NULL,
    PRIMARY KEY (project, test)
);

-- The result of the request's latest triage.
ALTER TABLE requests ADD COLUMN triage TEXT;
