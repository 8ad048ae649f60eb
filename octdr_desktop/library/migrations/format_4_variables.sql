-- The user's own variables, such as trial arm, site or eGFR.
CREATE TABLE variables (
    variable_id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    level TEXT NOT NULL CHECK (level IN ('patient', 'eye', 'visit', 'eye-visit')),
    kind TEXT NOT NULL CHECK (kind IN ('number', 'category', 'date', 'text')),
    identifying INTEGER NOT NULL -- true if pseudonymous exports omit it
);

-- `eye` and `day` are empty where the variable's level does not distinguish them.
CREATE TABLE variable_values (
    patient_key INTEGER NOT NULL REFERENCES patients ON DELETE CASCADE,
    variable_id INTEGER NOT NULL REFERENCES variables ON DELETE CASCADE,
    eye TEXT NOT NULL CHECK (eye IN ('', 'OD', 'OS')),
    day TEXT NOT NULL,
    value TEXT NOT NULL, -- a number has a decimal point, and a date is ISO text
    PRIMARY KEY (patient_key, variable_id, eye, day)
) WITHOUT ROWID;
CREATE INDEX variable_values_by_variable ON variable_values (variable_id, value);
