# The manifests of ../kubernetes, with as many workers as the load needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes, autoscaler.yaml]
patches:
  - target: {kind: Deployment, name: subfleet-worker}
    patch: |-
      # Each apply would otherwise undo the autoscaler's work.
      - {op: remove, path: /spec/replicas}
      # A worker measures its use against its limit, or without one against the whole node.
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value:
          requests: {cpu: "2", memory: 512Mi}
          limits: {cpu: "2"}
