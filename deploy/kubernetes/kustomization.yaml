apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: toki
resources:
  - coordinator.yaml
  - workers.yaml
  - autoscaling.yaml
# A changed file gets a new name, which rolls its pods.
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
