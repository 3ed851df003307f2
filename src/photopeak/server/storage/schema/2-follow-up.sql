-- It came from the archive as another study's prior, and nobody has sent it to be read.
ALTER TABLE studies ADD COLUMN is_fetched INTEGER NOT NULL DEFAULT 0;
DROP INDEX studies_category;
CREATE INDEX studies_category ON studies (is_fetched, category);
CREATE INDEX studies_patient ON studies (patient_id);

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
