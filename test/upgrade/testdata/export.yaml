configurations:
  - id: hook
    factory:
      id: bus
    handler:
      http:
        url:
          secret: hook
        bearerToken:
          sealed: v1:2c8cc13e81d5:nkMqZKS2Xy_Z5eRS-VauQPb4wOtyFm6AqasSM_EbU-FhRZqxeUaynA
  - id: kafka
    factory:
      id: kafka
    brokerConnection:
      urls:
        - kafka://127.0.0.1:30275
  - id: misread
    handler:
      http:
        url:
          sealed: v1:2c8cc13e81d5:L7dHk5virRsekKqAzjJoaUaEWxfT74Nfg1FqdjTdbo6JmihfJm8fcwC7r-L2jirrT0N_095Wd_d-64EsdEYgUsZ0PA
          url: "https://app:********@ss/leaked@hook.invalid/in"
    brokerConnection:
      urls:
        - "redis://:57#leaked@cache.invalid"
  - id: rabbit
    factory:
      id: com.hardis.adelia.ambss.rabbitmq.amqp.RabbitmqAMQPSubscriberFactory
    brokerConnection:
      urls:
        - sealed: v1:2c8cc13e81d5:qsDK3TBpxPaRmErpTFlKe3aEfeuPqLRWdCSgiOT2ILrAqDmcup0osqclQrP6ikCQeFD7E2yi9x6XXZf5BUfB22ckRRXTa8E
          url: "amqp://app:********@rabbit.invalid/shop"
      password:
        sealed: v1:2c8cc13e81d5:39J3NTsBx3aRvFARtnKkORQ5UN1vbxsvtilbUREphOO4xSL9WE5wRUo2Ag
subscribers:
  - id: legacy
    startOnCreation: false
    config:
      $ref:
        - /configurations/rabbit
      adeliaPgm:
        objectFileName: INVOICE
      name: invoices
  - id: orders
    startOnCreation: false
    config:
      $ref:
        - /configurations/hook
      subscribeTopic:
        topics:
          - orders
  - id: readings
    startOnCreation: false
    config:
      $ref:
        - /configurations/kafka
      handler:
        window:
          size: "1m"
      delivery:
        ordering: strict
      subscribeTopic:
        topics:
          - readings
bus:
  topics:
    - id: orders
      name: Orders
  clients:
    - id: billing
      sealedPassword: v1:2c8cc13e81d5:Zrm9H-ZnYgY03hlPXhB9lXvHhN8NFeAUAFxd8fX7mJYWvurRp234BjsumjqAGjDkUJfoq10qm5VeWusgpndM_GfWrTGZyakEWNgg6L_CgOGMt-c15S5Ccw
      rights:
        subscribe:
          - orders
      subscriptions:
        - topic: orders
          maxMessages: 500
