{{/* Each of these takes (list $ ROLE). */}}

{{- define "terret.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "terret.selector" -}}
app.kubernetes.io/name: terret
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "terret.metadata" -}}
name: {{ include "terret.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "terret.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "terret.pod" -}}
{{- $values := (first .).Values }}
{{- $role := get $values (last .) }}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
{{- $_ := set $spread "labelSelector" (dict "matchLabels" (include "terret.selector" . | fromYaml)) }}
{{- $pod := dict "automountServiceAccountToken" false "topologySpreadConstraints" (list $spread) }}
{{- /* A Service named terret-gateway would otherwise set TERRET_* variables. */}}
{{- $_ = set $pod "enableServiceLinks" false }}
{{- $_ = set $pod "imagePullSecrets" $values.imagePullSecrets }}
{{- /* After draining, a runner still has to save the files of the tasks that it cut off. */}}
{{- $_ = set $pod "terminationGracePeriodSeconds" (add $role.drainSeconds 60) }}
{{- toYaml (mergeOverwrite $pod $role.pod) }}
{{- end }}

{{- define "terret.container" -}}
{{- $values := (first .).Values -}}
name: {{ last . }}
image: {{ required "set image" $values.image | quote }}
args: [{{ last . }}, --log-format=json]
resources: {{ toJson (get $values (last .)).resources }}
{{- end }}

{{/* For a role that listens and needs no privilege. */}}
{{- define "terret.server" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
lifecycle:
  # SIGTERM closes the port, so it waits until the Service has stopped sending connections.
  preStop:
    sleep: { seconds: 10 }
{{- end }}
