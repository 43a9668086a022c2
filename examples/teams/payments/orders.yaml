subscribers:
  - id: orders
    desired: started
    config:
      $ref: [/namespaces/default/configurations/events]
      brokerConfig:
        subscribeTopic: {topics: ["${STAGE}.orders"]}
      handler:
        http:
          url: http://${HOST}/charges
          # The file api-token in this namespace's folder of the workers' --secrets-dir.
          bearerToken: {secret: api-token}
