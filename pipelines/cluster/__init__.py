"""The same pipelines on Kubeflow: what each step's pod gets, and submitting and scheduling them."""
