name: shop
kafka:
  bootstrap.servers: kafka-bootstrap:9092
source:
  database.hostname: shop-db
  database.user: cdc_reader
  database.password: ${directory:/run/secrets/walpost:source-password}
  database.dbname: shop
  database.sslmode: require
  topic.prefix: shop
  slot.name: shop
  publication.name: shop
  publication.autocreate.mode: disabled
  table.include.list: public.customers,public.orders
  signal.data.collection: public.signals
  # As many copies of a sink can share one table.
  topic.creation.default.partitions: 6
  topic.creation.default.replication.factor: -1
sinks:
  - name: replica
    connection.url: postgres://cdc_writer@replica-db/replica?sslmode=require
    connection.password: ${directory:/run/secrets/walpost:target-password}
