{{- range list "console" "gateway" "runner" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "terret.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "terret.selector" (list $ .) | nindent 6 }}
{{- end }}
