{{- $role := list $ "gateway" }}
{{- $secret := required "set secret" .Values.secret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "terret.metadata" $role | nindent 2 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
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
        runAsNonRoot: true
        runAsUser: 39998
        runAsGroup: 39998
        fsGroup: 39998
        seccompProfile: { type: RuntimeDefault }
      containers:
        - {{- include "terret.container" $role | nindent 10 }}
          {{- include "terret.server" $role | nindent 10 }}
          envFrom:
            - secretRef: { name: {{ quote $secret }} }
          env:
            # Named one by one, so that a pod does not start, and keep data to itself, without one of them.
            {{- range list "TERRET_DATABASE_URL" "TERRET_REDIS_URL" "TERRET_BLOB_URL" "TERRET_MASTER_KEY" "TERRET_API_KEY" "TERRET_RUNNER_TOKEN" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: { name: {{ quote $secret }}, key: {{ . }} }
            {{- end }}
            - { name: TERRET_LISTEN, value: "0.0.0.0:3001" }
            - { name: TERRET_RUNNER_LISTEN, value: "0.0.0.0:3002" }
            - { name: TERRET_TLS_CERT, value: /tls/tls.crt }
            - { name: TERRET_TLS_KEY, value: /tls/tls.key }
            - { name: TERRET_DRAIN_SECONDS, value: "{{ int .Values.gateway.drainSeconds }}" }
            {{- with .Values.otlpEndpoint }}
            - { name: TERRET_OTLP_ENDPOINT, value: {{ quote . }} }
            {{- end }}
            {{- range .Values.gateway.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 3001 }
            - { name: runners, containerPort: 3002 }
          # It answers once the database has been opened and migrated.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz, which fails on all gateways at once, and until a runner has joined through this Service.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tls
          secret: { secretName: {{ required "set tlsSecret" .Values.tlsSecret | quote }}, defaultMode: 0440 }
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "terret.metadata" $role | nindent 2 }}
spec:
  selector:
    {{- include "terret.selector" $role | nindent 4 }}
  ports:
    - { name: http, port: 3001, targetPort: http }
    - { name: runners, port: 3002, targetPort: runners }
