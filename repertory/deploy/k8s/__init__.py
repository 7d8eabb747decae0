"""Kubernetes manifests: those that `repertory k8s` prints, and those in the folder k8s/."""
