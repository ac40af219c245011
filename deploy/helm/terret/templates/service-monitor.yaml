{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "terret.metadata" (list $ "gateway") | nindent 2 }}
    {{- range $name, $value := .Values.serviceMonitor.labels }}
    {{ $name }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "terret.selector" (list $ "gateway") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: 15s
      authorization:
        credentials:
          name: {{ required "set serviceMonitor.keySecret" .Values.serviceMonitor.keySecret | quote }}
          key: key
{{- end }}
