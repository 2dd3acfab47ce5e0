-- One row, which writers lock, so that places are in the order of commit.
CREATE TABLE IF NOT EXISTS head (
    format BIGINT NOT NULL,
    place BIGINT NOT NULL,
    -- The seconds for which collectors have run on this store. No step of a clock moves it.
    age BIGINT NOT NULL
);

-- Each page holds the evidence of one commit, as MessagePack in a checksummed zstd frame.
CREATE TABLE IF NOT EXISTS journal (
    place BIGINT PRIMARY KEY,
    lasting BIGINT NOT NULL,
    age BIGINT NOT NULL,
    body BYTEA NOT NULL
);

CREATE INDEX IF NOT EXISTS lasting_pages ON journal (age) WHERE lasting = 1;

-- What the passing pages up to `place` came to. Part 0 is the store's, in two copies, and the
-- rest the engine's.
CREATE TABLE IF NOT EXISTS checkpoint (
    part BIGINT PRIMARY KEY,
    place BIGINT NOT NULL,
    body BYTEA NOT NULL
);

INSERT INTO head (format, place, age) SELECT 1, 0, 0 WHERE NOT EXISTS (SELECT 1 FROM head);
