{{- if .Values.autoscaling.enabled }}
{{- $gateways := printf "{namespace=%q,service=%q}" .Release.Namespace (include "terret.name" (list $ "gateway")) }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "terret.metadata" (list $ "runner") | nindent 2 }}
spec:
  scaleTargetRef:
    kind: StatefulSet
    name: {{ include "terret.name" (list $ "runner") }}
  # Gateways learn from runners which bases there are, so one always runs.
  minReplicaCount: {{ max 1 .Values.runner.replicas }}
  maxReplicaCount: {{ .Values.autoscaling.maxRunners }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: {{ .Values.autoscaling.scaleDownSeconds }}
          policies:
            - { type: Pods, value: 1, periodSeconds: 120 }
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "set autoscaling.prometheusUrl" .Values.autoscaling.prometheusUrl | quote }}
        # Running tasks count too, or an empty queue would take away the runners that keep it empty.
        query: max(terret_queued_tasks{{ $gateways }}) + max(terret_running_tasks{{ $gateways }})
        threshold: "{{ int .Values.runner.maxRunningTasks }}"
        # No answer must not read as no work.
        ignoreNullValues: "false"
{{- end }}
