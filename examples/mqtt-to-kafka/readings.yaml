# Copies readings from sensors/DEVICE/QUANTITY into one Kafka topic.
# Workers need the files mqtt and kafka in --secrets-dir.
subscribers:
  - id: readings-to-kafka
    config:
      factory: {id: mqtt5}
      brokerConfig:
        brokerConnection: {urls: ["mqtt://localhost:1883"], username: subfleet, password: {secret: mqtt}}
        subscribeTopic: {topics: ["sensors/+/+"]}
      # The ordering key also becomes the Kafka key, so a device keeps to one partition.
      delivery: {key: 'topic.split("/")[1]'}
      handler:
        publish:
          factory: {id: kafka}
          brokerConnection: {urls: ["kafka://localhost:9092"], username: subfleet, password: {secret: kafka}}
          topic: sensor-readings
          headerExpressions: {quantity: 'topic.split("/")[2]'}
