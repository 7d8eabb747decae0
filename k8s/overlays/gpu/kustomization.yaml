# Written by `make k8s` from repertory/deploy/k8s. Change it there, or in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../base
patches:
- path: learner.yaml
images:
- name: repertory
  newName: repertory
  newTag: cpu
- name: repertory-cuda
  newName: repertory
  newTag: cuda
