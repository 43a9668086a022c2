# Stores MQTT messages such as {"at": "2026-01-31T08:00:00Z", "celsius": 21.5}
# from sensors/NAME/temperature in the table of readings.sql.
# Workers need --sql-pool metrics=postgres://...
subscribers:
  - id: readings
    config:
      factory: {id: mqtt5}
      brokerConfig:
        brokerConnection: {urls: ["mqtt://localhost:1883"]}
        subscribeTopic: {topics: ["sensors/+/temperature"]}
      handler:
        sql:
          pool: metrics
          # A message can come twice, and then changes nothing.
          statement: >
            INSERT INTO readings (sensor, measured_at, celsius) VALUES ($1, $2, $3)
            ON CONFLICT (sensor, measured_at) DO NOTHING
          params: ['topic.split("/")[1]', json.at, json.celsius]
