# The Secret `toki-coordinator` holds TOKI_DATABASE and the AWS_ variables.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toki-coordinator
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: toki-coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: toki-coordinator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7421"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: toki-coordinator}
      containers:
        - name: coordinator
          image: toki-coordinator
          args: [--config, /etc/toki/coordinator.toml]
          env:
            # Required by name, so that no pod can start without it and fall back to SQLite.
            - name: TOKI_DATABASE
              valueFrom:
                secretKeyRef: {name: toki-coordinator, key: TOKI_DATABASE}
          envFrom:
            - secretRef: {name: toki-coordinator}
          ports:
            - {name: api, containerPort: 7420}
            - {name: monitor, containerPort: 7421}
          # Allows time for a migration, which runs before the coordinator is healthy.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            periodSeconds: 2
          lifecycle:
            # Lets the Service stop sending connections before the port closes.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/toki}
            - {name: home, mountPath: /var/lib/toki}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: toki-coordinator}}
        - {name: home, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: toki
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: toki-coordinator}
  ports:
    - {name: api, port: 7420, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toki-coordinator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: toki-coordinator}
