apiVersion: apps/v1
kind: Deployment
metadata:
  name: subfleet-api
spec:
  replicas: 2
  selector:
    matchLabels: {app: subfleet-api}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: subfleet-api}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add variables named SUBFLEET_..., which are read as flags.
      enableServiceLinks: false
      # Longer than the time that requests in flight get.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: subfleet-api}
      containers:
        - name: api
          image: subfleet
          args: [api, --listen, ":8080", --shutdown-delay, 5s]
          envFrom:
            - configMapRef: {name: subfleet}
            - secretRef: {name: subfleet}
          ports:
            - {name: http, containerPort: 8080}
          # A node listens once it has reached PostgreSQL and migrated it.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: subfleet
spec:
  selector: {app: subfleet-api}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: subfleet-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: subfleet-api}
