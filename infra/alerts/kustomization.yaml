apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: clicklift-alerts
    files: [rules.yaml]
    options: {disableNameSuffixHash: true}
