-- The workers that stopped answering. A row outlives the session, and is only ever shown.
CREATE TABLE lost_workers (
    worker  TEXT PRIMARY KEY,
    subject TEXT NOT NULL,
    profile TEXT NOT NULL,
    seen_at BIGINT NOT NULL
);
