{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $pods := dict }}
{{- range list "console" "gateway" "runner" }}
{{- $_ := set $pods . (dict "matchLabels" (include "terret.selector" (list $ .) | fromYaml) | toJson) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "terret.metadata" (list $ "console") | nindent 2 }}
spec:
  podSelector: {{ $pods.console }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ toJson $policy.consoleFrom }}
      ports: [{ port: 3000 }]
  egress:
    - to: {{ toJson $policy.dns }}
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector: {{ $pods.gateway }}
      ports: [{ port: 3001 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "terret.metadata" (list $ "gateway") | nindent 2 }}
spec:
  podSelector: {{ $pods.gateway }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {{ $pods.console }}
        {{- range $policy.gatewayFrom }}
        - {{ toJson . }}
        {{- end }}
      ports: [{ port: 3001 }]
    - from:
        - podSelector: {{ $pods.runner }}
      ports: [{ port: 3002 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "terret.metadata" (list $ "runner") | nindent 2 }}
spec:
  podSelector: {{ $pods.runner }}
  # With no ingress rule, nothing reaches a runner or a server that an agent starts.
  policyTypes: [Ingress, Egress]
  egress:
    - to: {{ toJson $policy.dns }}
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector: {{ $pods.gateway }}
      ports: [{ port: 3002 }]
    - to:
        - ipBlock: { cidr: 0.0.0.0/0, except: {{ toJson $policy.closedRanges }} }
    {{- range $policy.runnerEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
