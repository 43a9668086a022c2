subscribers:
  - id: orders
    desired: started
    config:
      $ref: [/namespaces/default/configurations/events, /configurations/service]
      brokerConfig:
        subscribeTopic: {topics: ["${STAGE}.orders"]}
