# Built from the Dockerfile, such as registry.example.com/terret:0.1.0. Required.
image: ""
imagePullSecrets: []

# A Secret whose keys become the gateways' variables. Required. It must hold TERRET_DATABASE_URL, TERRET_REDIS_URL,
# TERRET_BLOB_URL, TERRET_MASTER_KEY, TERRET_API_KEY and TERRET_RUNNER_TOKEN. Runners get only the last.
secret: ""
# A Secret with tls.crt, tls.key and ca.crt, for the name RELEASE-gateway. Required. Runners get only ca.crt.
tlsSecret: ""
# An OTLP/HTTP collector, such as http://collector.monitoring:4318.
otlpEndpoint: ""

# In each role, `env` is a container's list of variables, and `pod` is added to the pod's spec: nodeSelector,
# tolerations, runtimeClassName, serviceAccountName and so on.
console:
  replicas: 2
  drainSeconds: 300
  resources:
    requests: { cpu: 50m, memory: 64Mi }
    limits: { memory: 512Mi }
  env: []
  pod: {}

gateway:
  replicas: 2
  drainSeconds: 300
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 2Gi }
  env: []
  pod: {}

runner:
  # With autoscaling, the fewest.
  replicas: 2
  maxRunningTasks: 8
  # As long as a task may run, so that an upgrade or a scale-down interrupts none.
  drainSeconds: 3600
  storage:
    size: 100Gi
    className: ""
  resources:
    requests: { cpu: "2", memory: 8Gi }
    limits: { memory: 16Gi }
  env: []
  pod: {}

# Needs KEDA, and a Prometheus that scrapes the gateways.
autoscaling:
  enabled: false
  prometheusUrl: ""
  maxRunners: 10
  # How long demand must stay low before a runner is removed.
  scaleDownSeconds: 900

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  # A Secret whose `key` is an API key with the operator scope.
  keySecret: ""
  labels: {}

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Peers that may reach the console. With none, all may.
  consoleFrom: []
  # Peers that may reach the gateways' API besides the console, such as Prometheus.
  gatewayFrom:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
  # The peers that answer DNS.
  dns:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: kube-system }
  # Runners, and so agents, may reach any IPv4 address but these. Add the cluster's own ranges if they are public.
  closedRanges: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
  # More egress rules for runners: a private model server, MCP server, package registry or collector.
  runnerEgress: []
