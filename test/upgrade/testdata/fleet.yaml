# What the release was given. BenchmarkFill adds the Kafka subscriber and the messages.
configurations:
  hook:
    factory: {id: bus}
    handler:
      http: {url: {secret: hook}, bearerToken: sealed-token}
  rabbit:
    factory: {id: com.hardis.adelia.ambss.rabbitmq.amqp.RabbitmqAMQPSubscriberFactory}
    brokerConnection: {urls: ["amqp://app:sealed%40url@rabbit.invalid/shop"], password: sealed-password}
  # The release missed the whole of one password here, and half of the other.
  misread:
    brokerConnection: {urls: ["redis://:57#leaked@cache.invalid"]}
    handler:
      http: {url: "https://app:p@ss/leaked@hook.invalid/in"}
subscribers:
  orders:
    config: {$ref: [/configurations/hook], subscribeTopic: {topics: [orders]}}
  returns:
    config: {$ref: [/configurations/hook], subscribeTopic: {topics: [returns]}}
  legacy:
    startOnCreation: false
    config: {$ref: [/configurations/rabbit], name: invoices, adeliaPgm: {objectFileName: INVOICE}}
bus:
  topics:
    - {id: orders, name: Orders}
  clients:
    - id: billing
      password: billing-password
      rights: {subscribe: [orders]}
      subscriptions: [{topic: orders, maxMessages: 500}]
