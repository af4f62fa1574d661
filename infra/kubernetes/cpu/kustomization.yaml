apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
# Put your own bucket and registry here.
configMapGenerator:
  - name: clicklift
    namespace: clicklift
    behavior: merge
    options: {disableNameSuffixHash: true}
    literals:
      - CLICKLIFT_WORKSPACE=s3://YOUR_BUCKET/clicklift
      - AWS_DEFAULT_REGION=us-east-1
images:
  - {name: clicklift-serving, newName: registry.example/clicklift-serving, newTag: 0.1.0}
  - {name: clicklift-components, newName: registry.example/clicklift-components, newTag: 0.1.0}
  - {name: clicklift-mlflow, newName: registry.example/clicklift-mlflow, newTag: 0.1.0}
