# The Secret `toki-worker` holds TOKI_JOIN, a reusable invite. Each pod joins under its own name.
# A StatefulSet, so that a restarted pod keeps its journal and its warm workspaces.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: toki-worker
spec:
  serviceName: toki-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: toki-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: toki-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7421"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # This makes the pod's first process reap orphaned processes.
      shareProcessNamespace: true
      # After SIGTERM the worker finishes its command, which by default can take an hour.
      terminationGracePeriodSeconds: 3900
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Any other policy changes the mode of every file in the workspaces at each start.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: toki-worker
          args: [--config, /etc/toki/worker.toml]
          envFrom:
            - secretRef: {name: toki-worker}
          ports:
            - {name: monitor, containerPort: 7421}
          # No liveness probe: a heavy build can slow the worker, and must not get the pod killed.
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/toki}
            - {name: home, mountPath: /var/lib/toki}
      volumes:
        - {name: config, configMap: {name: toki-worker}}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: toki-worker
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: toki-worker}
