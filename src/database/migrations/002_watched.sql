-- The servers that Muster queries by itself. `state` is `waiting`, `up` or `down`, and has been so since `changed_at`.
CREATE TABLE watched_servers (
    id TEXT PRIMARY KEY,
    game TEXT NOT NULL,
    address TEXT NOT NULL,
    query_port INTEGER,
    is_submitted INTEGER NOT NULL,
    added_at BIGINT NOT NULL,
    state TEXT NOT NULL,
    problem TEXT,
    changed_at BIGINT NOT NULL
) WITHOUT ROWID;

-- One row, whose number changes whenever a server is added to `watched_servers` or removed from it. The front ends
-- then read that table again.
CREATE TABLE watched_version (version BIGINT NOT NULL);

-- The servers that their owners have submitted in the last day, each with the code that must appear in its name.
CREATE TABLE submissions (
    code TEXT PRIMARY KEY,
    game TEXT NOT NULL,
    address TEXT NOT NULL,
    query_port INTEGER,
    subnet TEXT NOT NULL,
    created_at BIGINT NOT NULL
) WITHOUT ROWID;
CREATE INDEX submissions_by_subnet ON submissions (subnet);
CREATE INDEX submissions_by_time ON submissions (created_at);
