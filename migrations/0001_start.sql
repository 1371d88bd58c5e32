-- One schema for SQLite and PostgreSQL. Times are microseconds since 1970, flags are 0 or 1, and ids grow with time.

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE users (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    disabled BIGINT NOT NULL,
    password_hash TEXT,
    created_at BIGINT NOT NULL
);

-- API tokens, browser sessions, sign-in links and join tokens.
CREATE TABLE credentials (
    id BIGINT PRIMARY KEY,
    kind TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,
    user_id BIGINT NOT NULL REFERENCES users (id),
    name TEXT NOT NULL,
    uses BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE nodes (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    key_digest TEXT NOT NULL UNIQUE,
    allow_unconfined BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    -- JSON: what the node last said of itself and its devices.
    inventory TEXT NOT NULL
);

-- What is searched has a column; the rest is JSON in `record`.
CREATE TABLE jobs (
    id BIGINT PRIMARY KEY,
    user_id BIGINT NOT NULL REFERENCES users (id),
    folded_name TEXT NOT NULL,
    state TEXT NOT NULL,
    idempotency_key TEXT,
    record TEXT NOT NULL
);
CREATE INDEX jobs_by_user ON jobs (user_id, id);
CREATE INDEX jobs_by_state ON jobs (state, id);
CREATE UNIQUE INDEX jobs_by_key ON jobs (user_id, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- Descriptions and logs are large and written once, so they stay out of the row that changes.
CREATE TABLE descriptions (
    job_id BIGINT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    json BYTEA NOT NULL
);

CREATE TABLE logs (
    job_id BIGINT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    text BYTEA NOT NULL
);

-- An array without `data` is a file, named by its id.
CREATE TABLE arrays (
    id BIGINT PRIMARY KEY,
    user_id BIGINT NOT NULL REFERENCES users (id),
    job_id BIGINT REFERENCES jobs (id) ON DELETE CASCADE,
    layout TEXT NOT NULL,
    digest TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    data BYTEA
);
CREATE INDEX arrays_by_user ON arrays (user_id, id);
CREATE INDEX arrays_by_job ON arrays (job_id);
