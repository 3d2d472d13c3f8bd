apiVersion: v1
kind: ConfigMap
metadata:
  name: unrelated
---
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata:
  name: shop
  labels:
    strimzi.io/cluster: connect
spec:
  class: io.debezium.connector.postgresql.PostgresConnector
  tasksMax: 1
  autoRestart:
    enabled: true
  config:
    bootstrap.servers: one:9092,two:9092
    database.hostname: db
    database.port: 6432
    database.user: cdc
    database.password: pä55:#wörd
    database.dbname: shop
    database.sslmode: disable
    table.include.list: >
      public\.orders,
      public\.items_\d{1,3}
    topic.prefix: shop
    snapshot.mode: schema_only
    decimal.handling.mode: string
    skipped.operations: u, d
    tombstones.on.delete: False
