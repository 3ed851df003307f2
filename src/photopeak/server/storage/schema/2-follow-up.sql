-- It came from the archive as another study's prior, and nobody has sent it to be read.
ALTER TABLE studies ADD COLUMN is_fetched INTEGER NOT NULL DEFAULT 0;
DROP INDEX studies_category;
CREATE INDEX studies_category ON studies (is_fetched, category);

-- Each study's search of the archive for its prior.
CREATE TABLE fetches (
    study_id TEXT PRIMARY KEY REFERENCES studies ON DELETE CASCADE,
    patient_id TEXT NOT NULL,
    state TEXT NOT NULL,
    due_at REAL,
    attempts INTEGER NOT NULL DEFAULT 0,
    text TEXT NOT NULL DEFAULT ''
);
CREATE INDEX fetches_due ON fetches (due_at) WHERE due_at IS NOT NULL;

-- The studies that the archive was asked to send.
CREATE TABLE wanted (
    study_uid TEXT PRIMARY KEY,
    patient_id TEXT NOT NULL,
    study_id TEXT NOT NULL REFERENCES studies ON DELETE CASCADE,  -- The one that asked.
    until REAL  -- Null until the archive says that it has sent all.
);
CREATE INDEX wanted_study ON wanted (study_id);

ALTER TABLE studies ADD COLUMN time TEXT NOT NULL DEFAULT '';  -- As 09:30, once it has a result.
CREATE INDEX studies_patient ON studies (patient_id, date, time);
-- The study whose changes its comparison must follow.
ALTER TABLE studies ADD COLUMN prior_id TEXT;
CREATE INDEX studies_prior ON studies (prior_id) WHERE prior_id IS NOT NULL;
ALTER TABLE studies ADD COLUMN response TEXT;
-- What has become of its prior since the sign-off, and how much of that a reader has seen.
ALTER TABLE studies ADD COLUMN notice TEXT NOT NULL DEFAULT '';
ALTER TABLE studies ADD COLUMN notice_seen TEXT NOT NULL DEFAULT '';
-- It was still to be read when version 1 was upgraded, and has not yet looked for its prior.
ALTER TABLE studies ADD COLUMN is_unlinked INTEGER NOT NULL DEFAULT 0;
UPDATE studies SET is_unlinked = 1 WHERE outcome != 'signed';
CREATE INDEX studies_unlinked ON studies (is_unlinked) WHERE is_unlinked;

-- Null where version 1 wrote the row.
ALTER TABLE versions ADD COLUMN link TEXT;
ALTER TABLE exports ADD COLUMN link TEXT;
-- When to write its report and DICOM objects. Null once that is done.
ALTER TABLE versions ADD COLUMN files_due_at REAL;
CREATE INDEX versions_files ON versions (files_due_at) WHERE files_due_at IS NOT NULL;

-- A study laid on an earlier one. It takes no findings, so it outlasts every review.
CREATE TABLE alignments (
    study_id TEXT NOT NULL REFERENCES studies ON DELETE CASCADE,
    version INTEGER NOT NULL,
    prior_id TEXT NOT NULL REFERENCES studies ON DELETE CASCADE,
    prior_version INTEGER NOT NULL,
    due_at REAL,  -- Null once it has been made.
    same_patient TEXT,
    problem TEXT NOT NULL DEFAULT '',  -- Why there is no registration.
    registration TEXT,
    PRIMARY KEY (study_id, version, prior_id)
);
CREATE INDEX alignments_due ON alignments (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX alignments_prior ON alignments (prior_id);
