# Sends each customer its own order events as signed webhooks.
# Workers need the files nats, acme-webhook and globex-webhook in --secrets-dir.
configurations:
  - id: webhooks
    factory: {id: jetstream}
    brokerConfig:
      brokerConnection: {urls: ["nats://localhost:4222"], username: subfleet, password: {secret: nats}}
      subscribeTopic: {stream: orders}
    delivery:
      key: json.order
      concurrency: 8
      timeout: 15s
    handler:
      http:
        # Only these members leave the company.
        body: '{"type": json.type, "data": {"order": json.order, "total": json.total}}'

subscribers:
  - id: webhooks-acme
    config:
      $ref: [/configurations/webhooks]
      delivery: {filter: json.customer == "acme"}
      handler:
        http: {url: "https://hooks.example.com/acme", signingSecrets: [{secret: acme-webhook}]}

  - id: webhooks-globex
    config:
      $ref: [/configurations/webhooks]
      delivery: {filter: json.customer == "globex"}
      handler:
        http: {url: "https://hooks.example.com/globex", signingSecrets: [{secret: globex-webhook}]}
