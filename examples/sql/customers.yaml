# Keeps the table of customers.sql equal to a source table, whose changes Debezium
# writes to Kafka as JSON without schemas.
# Workers need --sql-pool warehouse=postgres://...
subscribers:
  - id: customers
    config:
      factory: {id: kafka}
      brokerConfig:
        brokerConnection: {urls: ["kafka://localhost:9092"]}
        subscribeTopic: {topics: [shop.public.customers]}
      handler:
        table:
          pool: warehouse
          name: customers
          envelope: debezium
          # The events do not say how these are written. With the schema wrapper,
          # or with Avro, only copied_at would need an entry.
          encodings: {balance: decimal(2), seen_at: microseconds, copied_at: milliseconds}
          columns: {copied_at: json.ts_ms}
          exactlyOnce: true
