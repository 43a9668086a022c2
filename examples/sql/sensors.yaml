# Stores MQTT messages such as {"at": 1769846400000, "celsius": 21.5} from
# sensors/NAME/reading in the table of sensors.sql.
# Workers need --sql-pool metrics=postgres://...
subscribers:
  - id: sensors
    config:
      factory: {id: mqtt5}
      brokerConfig:
        brokerConnection: {urls: ["mqtt://localhost:1883"]}
        subscribeTopic: {topics: ["sensors/+/reading"]}
      handler:
        table:
          pool: metrics
          name: sensor_readings
          columns: {sensor: 'topic.split("/")[1]', measured_at: json.at}
          encodings: {measured_at: milliseconds}
          onUnknownField: ignore
