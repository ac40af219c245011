{{- $role := list $ "console" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "terret.metadata" $role | nindent 2 }}
spec:
  replicas: {{ .Values.console.replicas }}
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
        runAsUser: 39999
        runAsGroup: 39999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - {{- include "terret.container" $role | nindent 10 }}
          {{- include "terret.server" $role | nindent 10 }}
          env:
            - { name: TERRET_LISTEN, value: "0.0.0.0:3000" }
            - { name: TERRET_GATEWAY_URL, value: "http://{{ include "terret.name" (list $ "gateway") }}:3001" }
            - { name: TERRET_DRAIN_SECONDS, value: "{{ int .Values.console.drainSeconds }}" }
            {{- range .Values.console.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 3000 }
          # It passes /healthz on to a gateway, so the probes ask for a page of its own.
          readinessProbe:
            httpGet: { path: /, port: http }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata:
  {{- include "terret.metadata" $role | nindent 2 }}
spec:
  selector:
    {{- include "terret.selector" $role | nindent 4 }}
  ports:
    - { name: http, port: 3000, targetPort: http }
