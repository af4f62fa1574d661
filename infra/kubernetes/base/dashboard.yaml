# It has no login, so it listens on loopback and has no Service: kubectl port-forward deploy/clicklift-dashboard 8000
apiVersion: apps/v1
kind: Deployment
metadata: {name: clicklift-dashboard}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: clicklift-dashboard}}
  template:
    metadata: {labels: {app.kubernetes.io/name: clicklift-dashboard}}
    spec:
      serviceAccountName: clicklift
      securityContext: {runAsUser: 10001, runAsGroup: 10001}
      containers:
        - name: dashboard
          image: clicklift-components
          command: [clicklift, dashboard, --port=8000]
          envFrom: [{configMapRef: {name: clicklift}}, {secretRef: {name: clicklift-stores}}]
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts: [{name: scratch, mountPath: /scratch}]
      volumes: [{name: scratch, emptyDir: {}}]
