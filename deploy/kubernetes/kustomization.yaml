apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: toki
resources:
  - coordinator.yaml
  - workers.yaml
  - autoscaling.yaml
# Changing a file changes its ConfigMap's name, which restarts the pods that use it.
configMapGenerator:
  - name: toki-coordinator
    files: [coordinator.toml]
  - name: toki-worker
    files: [worker.toml]
images:
  - name: toki-coordinator
    newName: registry.example/toki-coordinator
    newTag: 0.1.0
  - name: toki-worker
    newName: registry.example/toki-worker
    newTag: 0.1.0
