apiVersion: apps/v1
kind: StatefulSet
metadata: {name: clicklift-postgres}
spec:
  serviceName: clicklift-postgres
  selector: {matchLabels: {app.kubernetes.io/name: clicklift-postgres}}
  template:
    metadata: {labels: {app.kubernetes.io/name: clicklift-postgres}}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: postgres
          image: docker.io/library/postgres:15
          env:
            - {name: POSTGRES_USER, value: mlflow}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: clicklift-passwords, key: postgres}}}
            - {name: PGDATA, value: /var/lib/postgresql/data/mlflow}
          ports: [{name: postgres, containerPort: 5432}]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
          readinessProbe: {exec: {command: [pg_isready, --host=127.0.0.1, --username=mlflow]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: scratch, mountPath: /var/run/postgresql, subPath: run}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
      volumes: [{name: scratch, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: clicklift-postgres}
spec:
  selector: {app.kubernetes.io/name: clicklift-postgres}
  ports: [{name: postgres, port: 5432, targetPort: postgres}]
