# Only pipeline runs have any rights: what KFP's driver and launcher need, and submitting a run.
apiVersion: v1
kind: ServiceAccount
metadata: {name: clicklift-pipelines}
---
# For a cloud role that reaches the bucket, in place of keys.
apiVersion: v1
kind: ServiceAccount
metadata: {name: clicklift}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: clicklift-pipelines}
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
  - apiGroups: [pipelines.kubeflow.org]
    resources: [experiments, runs]
    verbs: [get, list, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: clicklift-pipelines}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clicklift-pipelines}
subjects: [{kind: ServiceAccount, name: clicklift-pipelines, namespace: clicklift}]
---
# Gives the one step that submits runs a token for Kubeflow's API.
apiVersion: kubeflow.org/v1alpha1
kind: PodDefault
metadata: {name: clicklift-submits-runs}
spec:
  desc: Lets clicklift's monitor submit a training run
  selector: {matchLabels: {clicklift-submits-runs: "true"}}
  env: [{name: KF_PIPELINES_SA_TOKEN_PATH, value: /var/run/secrets/kubeflow/pipelines/token}]
  volumeMounts: [{name: clicklift-kfp-token, mountPath: /var/run/secrets/kubeflow/pipelines, readOnly: true}]
  volumes:
    - name: clicklift-kfp-token
      projected:
        sources: [{serviceAccountToken: {path: token, audience: pipelines.kubeflow.org, expirationSeconds: 7200}}]
