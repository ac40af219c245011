apiVersion: v2
name: terret
description: A multi-tenant gateway that runs agent CLIs behind one API
type: application
version: 0.1.0
appVersion: 0.1.0
# For the sleep hook and the pod-index label.
kubeVersion: ">=1.30.0-0"
