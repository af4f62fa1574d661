apiVersion: apps/v1
kind: Deployment
metadata: {name: clicklift-mlflow}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: clicklift-mlflow}}
  strategy: {type: Recreate}  # its migrations do not survive a race
  template:
    metadata: {labels: {app.kubernetes.io/name: clicklift-mlflow}}
    spec:
      securityContext: {runAsUser: 10001, runAsGroup: 10001}
      containers:
        - name: mlflow
          image: clicklift-mlflow
          args:
            - server
            - --backend-store-uri=postgresql+psycopg2://mlflow@clicklift-postgres/mlflow
            - --no-serve-artifacts
            - --workers=1
            - --host=0.0.0.0
            - --allowed-hosts=clicklift-mlflow:5000,localhost:*,127.0.0.1:*
          env:
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: clicklift-passwords, key: postgres}}}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
          ports: [{name: http, containerPort: 5000}]
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 2Gi}
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 5, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 5}
          volumeMounts: [{name: scratch, mountPath: /scratch}]
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: clicklift-mlflow}
spec:
  selector: {app.kubernetes.io/name: clicklift-mlflow}
  ports: [{name: http, port: 5000, targetPort: http}]
