apiVersion: apps/v1
kind: Deployment
metadata:
  name: subfleet-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: subfleet-worker}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: subfleet-worker}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add variables named SUBFLEET_..., which are read as flags.
      enableServiceLinks: false
      # Longer than the longest drainTimeout of any subscriber.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: subfleet-worker}
      containers:
        - name: worker
          image: subfleet
          args: [worker, --listen, ":8080", --secrets-dir, /secrets]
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
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        # Each of its keys can be named in a document as {secret: KEY}.
        - name: secrets
          secret: {secretName: subfleet-secrets, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: subfleet-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: subfleet-worker}
