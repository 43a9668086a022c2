configurations:
  - id: service
    handler:
      http:
        url: http://${HOST}/parcels
        bearerToken: {secret: api-token}
