CREATE TABLE readings (
    sensor      text             NOT NULL,
    measured_at timestamptz      NOT NULL,
    celsius     double precision NOT NULL CHECK (celsius >= -273.15),
    PRIMARY KEY (sensor, measured_at)
);
