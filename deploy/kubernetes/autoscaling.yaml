# One worker for each request that is queued or running. It needs KEDA, and a Prometheus that
# scrapes the coordinators.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: toki-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: toki-worker}
  # Never 0: a request that no connected worker can run is refused, so no queue would trigger a scale-up.
  minReplicaCount: 1
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 900}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Every coordinator reports the whole fleet, hence `max`.
        query: max(toki_queue_length{platform="linux-x86_64"} + toki_workers_busy{platform="linux-x86_64"})
        threshold: "1"
