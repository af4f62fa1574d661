apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: clicklift
resources:
  - namespace.yaml
  - access.yaml
  - network.yaml
  - service.yaml
  - dashboard.yaml
  - redis.yaml
  - postgres.yaml
  - mlflow.yaml
  - ../../alerts
labels:
  - pairs: {app.kubernetes.io/part-of: clicklift}
    includeTemplates: true
configMapGenerator:
  # Compiled pipelines name it, so it has no hash. An overlay adds CLICKLIFT_WORKSPACE.
  - name: clicklift
    options: {disableNameSuffixHash: true}
    literals:
      - CLICKLIFT_MLFLOW_URI=http://clicklift-mlflow:5000
      - KF_PIPELINES_ENDPOINT=http://ml-pipeline.kubeflow:8888
patches:
  - path: restricted.yaml
    target: {kind: Deployment|StatefulSet}
