# The CPU overlay, with its bucket and registry, but with the service on GPU nodes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../cpu]
images:
  - {name: .*/clicklift-serving, newTag: 0.1.0-cuda}
patches:
  - path: service.yaml
