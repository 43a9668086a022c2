apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [api.yaml, worker.yaml]
images:
  # Build the image from the Dockerfile, and push it to a registry of yours.
  - {name: subfleet, newName: registry.example.com/subfleet, newTag: v1}
configMapGenerator:
  - name: subfleet
    literals:
      - SUBFLEET_OIDC_ISSUER=https://login.example.com
      - SUBFLEET_OIDC_AUDIENCE=subfleet
      - SUBFLEET_LOG_FORMAT=json
