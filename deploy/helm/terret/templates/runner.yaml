{{- $role := list $ "runner" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "terret.metadata" $role | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.runner.replicas }}
  {{- end }}
  serviceName: {{ include "terret.name" $role }}
  podManagementPolicy: Parallel
  # A runner has no port to probe. This is its time to join before an upgrade stops the next.
  minReadySeconds: 20
  selector:
    matchLabels:
      {{- include "terret.selector" $role | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "terret.selector" $role | nindent 8 }}
    spec:
      {{- include "terret.pod" $role | nindent 6 }}
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: { type: RuntimeDefault }
      containers:
        - {{- include "terret.container" $role | nindent 10 }}
          securityContext:
            allowPrivilegeEscalation: false
            # What it takes to give each session its own user, and to clear up after it.
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
          env:
            - { name: TERRET_GATEWAY_URL, value: "https://{{ include "terret.name" (list $ "gateway") }}:3002" }
            - { name: TERRET_GATEWAY_CA, value: /tls/ca.crt }
            - name: TERRET_RUNNER_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ quote .Values.secret }}, key: TERRET_RUNNER_TOKEN }
            # The same on every runner, since CLIs find a conversation by the path of its workspace.
            - { name: TERRET_DATA_DIR, value: /data }
            - { name: TERRET_MAX_RUNNING_TASKS, value: "{{ int .Values.runner.maxRunningTasks }}" }
            - { name: TERRET_DRAIN_SECONDS, value: "{{ int .Values.runner.drainSeconds }}" }
            # The kernel counts a uid's processes across a node, so each runner has its own 10,000.
            - name: POD_INDEX
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - { name: TERRET_FIRST_SESSION_UID, value: "1$(POD_INDEX)0000" }
            {{- with .Values.otlpEndpoint }}
            - { name: TERRET_OTLP_ENDPOINT, value: {{ quote . }} }
            {{- end }}
            {{- range .Values.runner.env }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: tls
          secret:
            secretName: {{ quote .Values.tlsSecret }}
            items:
              - { key: ca.crt, path: ca.crt }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.runner.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .Values.runner.storage.size }} }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "terret.metadata" $role | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "terret.selector" $role | nindent 4 }}
