apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: subfleet-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: subfleet-worker}
  # The second takes over when the first is lost.
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # The gauge is a number of workers already, so each pod answers for 1 of it.
    # docs/deploying.md says how it gets here from Prometheus.
    - type: External
      external:
        metric: {name: subfleet_workers_needed}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    # A new worker's share of the load is measured within a minute.
    scaleUp:
      stabilizationWindowSeconds: 60
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
