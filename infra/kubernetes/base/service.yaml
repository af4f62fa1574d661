apiVersion: apps/v1
kind: Deployment
metadata: {name: clicklift}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: clicklift}}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  template:
    metadata: {labels: {app.kubernetes.io/name: clicklift}}
    spec:
      serviceAccountName: clicklift
      securityContext: {runAsUser: 10001, runAsGroup: 10001}
      # The pause lets endpoints drop the pod. Then SIGTERM ends the requests and writes the rest of the served log.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: clicklift}}
      containers:
        - name: service
          image: clicklift-serving
          ports: [{name: http, containerPort: 3000}]
          envFrom: [{configMapRef: {name: clicklift}}, {secretRef: {name: clicklift-stores}}]
          env:
            - {name: CLICKLIFT_API_TOKEN, valueFrom: {secretKeyRef: {name: clicklift-api, key: token}}}
            # Without it, the service would start on an empty folder.
            - {name: CLICKLIFT_WORKSPACE, valueFrom: {configMapKeyRef: {name: clicklift, key: CLICKLIFT_WORKSPACE}}}
            - {name: OMP_NUM_THREADS, value: "1"}
            - {name: POLARS_MAX_THREADS, value: "2"}
          resources:
            requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 10Gi}
            limits: {memory: 4Gi}
          startupProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, failureThreshold: 120}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {httpGet: {path: /livez, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          lifecycle: {preStop: {exec: {command: [sleep, "10"]}}}
          volumeMounts: [{name: scratch, mountPath: /scratch}]
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: clicklift}
spec:
  selector: {app.kubernetes.io/name: clicklift}
  ports: [{name: http, port: 3000, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: clicklift}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: clicklift}
  minReplicas: 2
  maxReplicas: 10
  # The latency's tail grows once a worker is more than half busy.
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: clicklift}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: clicklift}}
