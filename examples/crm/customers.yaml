# Keeps a CRM's customers equal to a table, from Debezium's change stream in Avro.
# Workers need the files kafka and crm-client in --secrets-dir.
subscribers:
  - id: customers-to-crm
    config:
      factory: {id: kafka}
      brokerConfig:
        brokerConnection: {urls: ["kafka://localhost:9092"], username: subfleet, password: {secret: kafka}}
        subscribeTopic: {topics: [shop.public.customers]}
      decoder: {format: avro, registry: {url: "http://localhost:8081"}}
      keyDecoder: {format: avro, registry: {url: "http://localhost:8081"}}
      delivery:
        # Debezium reports a delete twice: as an event with no row, and as a tombstone.
        filter: bodyIsNull || json.after != null
        # A change that is given up on, and redriven later, would undo newer ones.
        retry: {onExhausted: block, onRejected: retry}
      handler:
        http:
          url: https://crm.example.com/v2
          methodExpression: 'bodyIsNull ? "DELETE" : "PUT"'
          path: '["customers", jsonKey.id]'
          body: 'bodyIsNull ? null : {"name": json.after.name, "credit": json.after.credit}'
          # A delete that is repeated finds nothing.
          statuses: {"404": done}
          forwardHeaders: []
          oauth2:
            tokenUrl: https://crm.example.com/oauth/token
            clientId: subfleet
            clientSecret: {secret: crm-client}
            params: {audience: crm}
