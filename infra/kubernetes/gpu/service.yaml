apiVersion: apps/v1
kind: Deployment
metadata: {name: clicklift, namespace: clicklift}
spec:
  # A surge would wait for a spare GPU.
  strategy: {rollingUpdate: {maxUnavailable: 1, maxSurge: 0}}
  template:
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: service
          env: [{name: CLICKLIFT_REQUIRE_GPU, value: "1"}]
          resources:
            requests: {memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
