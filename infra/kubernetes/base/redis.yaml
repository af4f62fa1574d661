apiVersion: apps/v1
kind: StatefulSet
metadata: {name: clicklift-redis}
spec:
  serviceName: clicklift-redis
  selector: {matchLabels: {app.kubernetes.io/name: clicklift-redis}}
  template:
    metadata: {labels: {app.kubernetes.io/name: clicklift-redis}}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: redis
          image: docker.io/library/redis:7.4
          command: [redis-server, --dir, /data, --appendonly, "yes", --requirepass, $(PASSWORD)]
          env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: clicklift-passwords, key: redis}}}]
          ports: [{name: redis, containerPort: 6379}]
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {memory: 4Gi}
          readinessProbe: {tcpSocket: {port: redis}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: clicklift-redis}
spec:
  selector: {app.kubernetes.io/name: clicklift-redis}
  ports: [{name: redis, port: 6379, targetPort: redis}]
