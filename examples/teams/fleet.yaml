# What the fleet's administrators import. Each team has a namespace for each stage.
namespaces:
  - id: payments-staging
    groups: &payments {ADMIN: [payments-dev], VIEWER: [support]}
    allow: {destinations: ["${PAYMENTS_HOSTS}"], busTopics: ["staging.orders"]}
    limits: &small {subscribers: 20, replicas: 20}
  - id: payments
    groups: *payments
    allow: {destinations: ["${PAYMENTS_HOSTS}"], busTopics: ["production.orders"]}
    limits: &large {subscribers: 500, replicas: 1000}
  - id: shipping-staging
    groups: &shipping {ADMIN: [shipping-dev], VIEWER: [support]}
    allow: {destinations: ["${SHIPPING_HOSTS}"], busTopics: ["staging.orders"]}
    limits: *small
  - id: shipping
    groups: *shipping
    allow: {destinations: ["${SHIPPING_HOSTS}"], busTopics: ["production.orders"]}
    limits: *large

configurations:
  - id: events
    sharedWith: [payments-staging, payments, shipping-staging, shipping]
    factory: {id: bus}

bus:
  topics:
    - id: staging.orders
    - id: production.orders
