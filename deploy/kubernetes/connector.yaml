# A leader and a standby. They choose between themselves, by a lock in the source database.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: walpost-connector
  labels: &labels
    app.kubernetes.io/name: walpost
    app.kubernetes.io/component: connector
spec:
  replicas: 2
  selector:
    matchLabels: *labels
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: walpost
          image: walpost
          args: [connect, /etc/walpost/pipeline.yaml, "--http=:9464", --log-format=json]
          ports:
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 512Mi}
          env:
            - {name: GOMEMLIMIT, value: 448MiB}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/walpost, readOnly: true}
            - {name: secret, mountPath: /run/secrets/walpost, readOnly: true}
      volumes:
        - name: pipeline
          configMap: {name: walpost-pipeline}
        - name: secret
          secret:
            secretName: walpost-source
            defaultMode: 0440
            items: [{key: password, path: source-password}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: walpost-connector
spec:
  maxUnavailable: 1
  # An outage of Kafka or of a database stalls every pod, and must not also keep nodes from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: walpost
      app.kubernetes.io/component: connector
