# What every pod here has: no token, no privileges and a read-only root. Each names its own user.
- {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
- {op: add, path: /spec/template/spec/enableServiceLinks, value: false}
- {op: add, path: /spec/template/spec/securityContext/runAsNonRoot, value: true}
- {op: add, path: /spec/template/spec/securityContext/seccompProfile, value: {type: RuntimeDefault}}
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
# A Kubeflow profile injects Istio's sidecar, which would refuse callers and Prometheus from other namespaces.
- {op: add, path: /spec/template/metadata/labels/sidecar.istio.io~1inject, value: "false"}
