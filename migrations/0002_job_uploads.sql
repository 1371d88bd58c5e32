-- Arrays that were uploaded only for a job to read. Each goes when the last job that reads it is deleted.
CREATE TABLE job_uploads (
    array_id BIGINT PRIMARY KEY REFERENCES arrays (id) ON DELETE CASCADE
);

-- The arrays that each job reads. An ended job does not keep its user from deleting one.
CREATE TABLE inputs (
    job_id BIGINT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    array_id BIGINT NOT NULL,
    PRIMARY KEY (job_id, array_id)
);
CREATE INDEX inputs_by_array ON inputs (array_id);
