apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: collector
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: flumen, app.kubernetes.io/component: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flumen, app.kubernetes.io/component: collector}
    spec:
      automountServiceAccountToken: false
      # The agent gives up by itself after 45 s.
      terminationGracePeriodSeconds: 60
      tolerations: [operator: Exists]
      securityContext:
        runAsNonRoot: true
        # containerd's logs are readable by root's group.
        supplementalGroups: [0]
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes a node's folder for root.
        - name: own-state
          image: flumen-slim
          command: [chown, "10001:10001", /var/lib/flumen]
          securityContext:
            runAsUser: 0
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/flumen}
      containers:
        - name: flumen
          image: flumen-slim
          env:
            # The next pod on this node has another name, and must still be the same sender.
            - name: FLUMEN_HOST_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: FLUME_JAVA_OPTS, value: -Dflume.monitoring.type=http}
          ports:
            - {name: monitoring, containerPort: 41414}
          # A restart cures a hung agent, but not the full disk for which /health fails.
          startupProbe: {httpGet: {path: /metrics, port: monitoring}, periodSeconds: 2, failureThreshold: 1800}
          livenessProbe: {httpGet: {path: /metrics, port: monitoring}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /health, port: monitoring}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Not with subPath, which would never see an edit.
            - {name: configuration, mountPath: /etc/flumen, readOnly: true}
            - {name: state, mountPath: /var/lib/flumen}
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - {name: configuration, configMap: {name: collector}}
        - {name: state, hostPath: {path: /var/lib/flumen-collector, type: DirectoryOrCreate}}
        - {name: logs, hostPath: {path: /var/log/pods, type: Directory}}
