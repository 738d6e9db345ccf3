-- A sharded run is a group: a request that no worker takes, and that is in no fair queue.

-- For a group: which shard runs each test.
ALTER TABLE requests ADD COLUMN test_partition TEXT;
-- For a member of a group: that group.
ALTER TABLE requests ADD COLUMN parent TEXT;
CREATE INDEX requests_by_parent ON requests (parent, seq) WHERE parent IS NOT NULL;
