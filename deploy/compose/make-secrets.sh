#!/bin/sh
# Makes what compose.yaml needs beside it: random secrets in .env, and the gateways' certificate. It replaces neither.
set -eu
cd "$(dirname "$0")"
umask 077

if [ ! -e gateway.crt ]; then
    # Runners trust this very certificate, so there is no authority whose key could leak.
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=gateway \
        -addext subjectAltName=DNS:gateway -addext basicConstraints=critical,CA:FALSE \
        -keyout gateway.key -out gateway.crt
fi

if [ ! -e .env ]; then
    for name in TERRET_API_KEY TERRET_MASTER_KEY TERRET_RUNNER_TOKEN POSTGRES_PASSWORD REDIS_PASSWORD S3_SECRET_KEY; do
        secret=$(openssl rand -hex 32)
        echo "$name=$secret"
    done >.env.new
    mv .env.new .env
fi

echo "Sign in with the TERRET_API_KEY in $PWD/.env"
