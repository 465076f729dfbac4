-- Times are seconds since the Unix epoch, and a `day` is a number of whole days since then, in UTC.

-- How far each game's history has come. `history/progress.rs` describes the columns.
CREATE TABLE history_games (
    game TEXT PRIMARY KEY,
    last_sample BIGINT NOT NULL,
    last_taken_at BIGINT NOT NULL,
    longest_ttl BIGINT NOT NULL,
    last_summed_sample BIGINT NOT NULL,
    open_day INTEGER NOT NULL,
    open_day_seconds BIGINT NOT NULL,
    recent_seconds BIGINT NOT NULL,
    total_seconds BIGINT NOT NULL
) WITHOUT ROWID;

-- The samples of the last 7 days, numbered in the order in which they were stored. Each stands for the `seconds`
-- that begin at `at`.
CREATE TABLE history_samples (
    game TEXT NOT NULL,
    number BIGINT NOT NULL,
    at BIGINT NOT NULL,
    seconds INTEGER NOT NULL,
    servers BIGINT NOT NULL,
    players BIGINT NOT NULL,
    PRIMARY KEY (game, number)
) WITHOUT ROWID;
CREATE UNIQUE INDEX history_samples_by_time ON history_samples (game, at);

CREATE TABLE history_game_days (
    game TEXT NOT NULL,
    day INTEGER NOT NULL,
    sampled_seconds BIGINT NOT NULL,
    server_seconds BIGINT NOT NULL,
    player_seconds BIGINT NOT NULL,
    peak_players BIGINT NOT NULL,
    PRIMARY KEY (game, day)
) WITHOUT ROWID;

-- A block is 256 server numbers that belong to one game. `human_seconds` has the score by which each is ranked.
CREATE TABLE history_blocks (
    block INTEGER PRIMARY KEY,
    game TEXT NOT NULL,
    human_seconds BYTEA NOT NULL
);

-- `history/server_record.rs` describes the columns.
CREATE TABLE history_servers (
    number INTEGER PRIMARY KEY,
    game TEXT NOT NULL,
    server TEXT NOT NULL,
    address TEXT NOT NULL,
    name TEXT NOT NULL,
    account TEXT,
    publisher TEXT,
    is_private INTEGER NOT NULL,
    first_seen BIGINT NOT NULL,
    last_seen BIGINT,
    first_sample BIGINT NOT NULL,
    first_day INTEGER NOT NULL,
    up_since BIGINT NOT NULL,
    up_seconds BIGINT NOT NULL
);
CREATE UNIQUE INDEX history_servers_by_server ON history_servers (game, server);
CREATE INDEX history_servers_by_address ON history_servers (address);

-- The players of one block's servers in one sample. There is no row if all of them were down.
CREATE TABLE history_counts (
    block INTEGER NOT NULL,
    sample BIGINT NOT NULL,
    counts BYTEA NOT NULL,
    PRIMARY KEY (block, sample)
) WITHOUT ROWID;

-- There is no row for a day on which the server was never up.
CREATE TABLE history_server_days (
    player_seconds BIGINT NOT NULL,
    number INTEGER NOT NULL,
    day INTEGER NOT NULL,
    sampled_seconds INTEGER NOT NULL,
    up_seconds INTEGER NOT NULL,
    peak_players INTEGER NOT NULL,
    PRIMARY KEY (number, day)
) WITHOUT ROWID;

CREATE VIEW game_daily AS
SELECT game, CAST(day AS BIGINT) * 86400 AS time, sampled_seconds,
    1.0 * server_seconds / sampled_seconds AS mean_servers,
    1.0 * player_seconds / sampled_seconds AS mean_players,
    peak_players
FROM history_game_days;

CREATE VIEW server_daily AS
SELECT game, server, name, CAST(day AS BIGINT) * 86400 AS time, sampled_seconds,
    1.0 * days.up_seconds / sampled_seconds AS uptime,
    1.0 * player_seconds / sampled_seconds AS mean_players,
    peak_players
FROM history_server_days AS days JOIN history_servers USING (number)
WHERE is_private = 0;
