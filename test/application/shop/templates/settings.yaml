apiVersion: v1
kind: Secret
metadata:
  name: password
stringData:
  value: not-a-real-one
---
# A request passes through all three tiers, and fails if one does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scripts
data:
  front: |
    #!/bin/sh
    offer=$(wget -q -O- http://back/cgi-bin/back) || exec printf 'Status: 502 No back end\r\n\r\n'
    printf 'Content-Type: text/plain\r\n\r\n%s edition: %s' "$EDITION" "$offer"
  back: |
    #!/bin/sh
    stock=$(wget -q -O- "http://db:8080/cgi-bin/db?$(cat /password/value)") || exec printf 'Status: 502 No database\r\n\r\n'
    printf 'Content-Type: text/plain\r\n\r\n%s in stock' "$stock"
  db: |
    #!/bin/sh
    [ -e /data/stock ] || echo apples >/data/stock
    printf 'Content-Type: text/plain\r\n\r\n'
    [ "$QUERY_STRING" != "$(cat /password/value)" ] || cat /data/stock
---
apiVersion: shop.example.com/v1
kind: Catalog
metadata:
  name: fruit
spec:
  edition: {{ quote .Values.edition }}
