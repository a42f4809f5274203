apiVersion: v1
kind: Service
metadata:
  name: aggregator
spec:
  clusterIP: None
  # A collector must reach the very pod that it left a batch with, as soon as that listens.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: flumen, app.kubernetes.io/component: aggregator}
  ports:
    - {name: avro, port: 4141}
    - {name: monitoring, port: 41414}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aggregator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: flumen, app.kubernetes.io/component: aggregator}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: aggregator
spec:
  serviceName: aggregator
  # collector.conf has a sink for each.
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: flumen, app.kubernetes.io/component: aggregator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flumen, app.kubernetes.io/component: aggregator}
    spec:
      automountServiceAccountToken: false
      # The agent gives up by itself after 45 s.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start would open the agent's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: flumen, app.kubernetes.io/component: aggregator}
      containers:
        - name: flumen
          image: flumen
          env:
            - {name: FLUME_JAVA_OPTS, value: -Dflume.monitoring.type=http}
          ports:
            - {name: avro, containerPort: 4141}
            - {name: monitoring, containerPort: 41414}
          # A restart cures a hung agent, but not the full disk for which /health fails.
          startupProbe: {httpGet: {path: /metrics, port: monitoring}, periodSeconds: 2, failureThreshold: 1800}
          livenessProbe: {httpGet: {path: /metrics, port: monitoring}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /health, port: monitoring}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Not with subPath, which would never see an edit.
            - {name: configuration, mountPath: /etc/flumen, readOnly: true}
            - {name: state, mountPath: /var/lib/flumen}
      volumes:
        - {name: configuration, configMap: {name: aggregator}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
