# For Prometheus to find the pods by. Nothing else calls them.
apiVersion: v1
kind: Service
metadata:
  name: walpost
  labels:
    app.kubernetes.io/name: walpost
spec:
  clusterIP: None
  # A stalled pod is not ready, and is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: walpost
  ports:
    - name: metrics
      port: 9464
      targetPort: metrics
