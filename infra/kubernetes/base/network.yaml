# The long-running pods may only do what the later policies allow. Where steps may go is left to Kubeflow's own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clicklift-default}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/part-of: clicklift}}
  policyTypes: [Ingress, Egress]
  egress: [{ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clicklift-steps}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: clicklift-step}}
  policyTypes: [Ingress]
---
# torch.distributed chooses its own ports, and has no login.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clicklift-trainers}
spec:
  podSelector: {matchLabels: {clicklift-trainer: "true"}}
  policyTypes: [Ingress]
  ingress: [{from: [{podSelector: {matchLabels: {clicklift-trainer: "true"}}}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clicklift-service}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: clicklift}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {clicklift-caller: "true"}}}]
      ports: [{port: 3000}]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: clicklift-redis}}}]
      ports: [{port: 6379}]
---
# S3 has no fixed address. The other ports are MinIO's and SeaweedFS's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clicklift-s3}
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [clicklift, clicklift-dashboard]}]
  policyTypes: [Egress]
  egress: [{ports: [{port: 443}, {port: 9000}, {port: 8333}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clicklift-redis}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: clicklift-redis}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [clicklift, clicklift-step]}]
      ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clicklift-mlflow}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: clicklift-mlflow}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: clicklift-step}}}]
      ports: [{port: 5000}]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: clicklift-postgres}}}]
      ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clicklift-postgres}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: clicklift-postgres}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: clicklift-mlflow}}}]
      ports: [{port: 5432}]
