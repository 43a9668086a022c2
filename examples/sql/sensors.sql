CREATE TABLE sensor_readings (
    sensor      text,
    measured_at timestamptz,
    celsius     double precision CHECK (celsius >= -273.15),
    humidity    double precision,
    PRIMARY KEY (sensor, measured_at)
);
